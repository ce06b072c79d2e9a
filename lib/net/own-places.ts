// The places where only this thread listens, and has announced itself. Addresses are as announce() takes them.
const places = new Set<string>();

const keyOf = (address: string, port: number): string =>
  `${address === '::' || address === '0.0.0.0' ? '*' : address} ${port}`;

export const addOwnPlace = (address: string, port: number): void => void places.add(keyOf(address, port));
export const deleteOwnPlace = (address: string, port: number): void =>
  void places.delete(keyOf(address, port));

/** For an address of this host. */
export const isOwnPlace = (address: string, port: number): boolean =>
  places.size > 0 && (places.has(keyOf(address, port)) || places.has(keyOf('::', port)));
