// A Map that is added to and deleted from for each connection keeps replacing its storage. What it has replaced
// still points at closed sockets, which so survive into V8's old generation. That cost more than all else that
// sdp-net does for a short connection, and an array that is changed in place does not have the fault.

// Tokens stay within V8's small integers.
const TOKEN_COUNT = 2 ** 30;
const FIRST_SIZE = 64;

/** Items by tokens that it chooses itself, and does not use again for a long time. */
export class TokenTable<Item> {
  private items = new Array<Item | undefined>(FIRST_SIZE).fill(undefined);
  private tokens = new Int32Array(FIRST_SIZE);
  private count = 0;
  private last = 0;

  /** Call set() with it before asking for another, or not at all. */
  newToken(): number {
    do this.last = (this.last + 1) % TOKEN_COUNT;
    while (this.items[this.placeOf(this.last)] !== undefined);
    return this.last;
  }

  set(token: number, item: Item): void {
    this.put(token, item);
    if (++this.count > this.items.length / 2) this.grow();
  }

  get(token: number): Item | undefined {
    const place = this.placeOf(token);
    return this.tokens[place] === token ? this.items[place] : undefined;
  }

  delete(token: number): boolean {
    if (this.get(token) === undefined) return false;
    this.items[this.placeOf(token)] = undefined;
    this.count--;
    return true;
  }

  /** The oldest come first. */
  values(): Item[] {
    return Array.from(
      this.tokens.filter((_, place) => this.items[place] !== undefined).sort(),
      (token) => this.get(token) as Item,
    );
  }

  private placeOf(token: number): number {
    return token & (this.items.length - 1);
  }

  private put(token: number, item: Item): void {
    this.items[this.placeOf(token)] = item;
    this.tokens[this.placeOf(token)] = token;
  }

  /** Tokens that had different places still have them in twice the room. */
  private grow(): void {
    const { items, tokens } = this;
    this.items = new Array<Item | undefined>(2 * items.length).fill(undefined);
    this.tokens = new Int32Array(2 * items.length);
    for (const [place, item] of items.entries())
      if (item !== undefined) this.put(tokens[place] as number, item);
  }
}
