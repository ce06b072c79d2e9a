/** Makes text from a file, a peer or another process safe for a terminal or a log. */
export function printable(text: string): string {
  return text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (char) =>
    char === '\t' ? ' ' : `\\u{${char.codePointAt(0)?.toString(16)}}`,
  );
}
