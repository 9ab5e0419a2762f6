/** Describes an invisible character that makes a configuration file fail to parse, if there is one. */
export function findInvisibleCharacter(text: string): string | undefined {
  if (/\r(?!\n)/.test(text))
    return "lines end in a carriage return alone; save the file with LF or CRLF line endings";
  const line = text.split("\n").findIndex((line) => /^[^#]*[\u00a0\u2007\u202f]/.test(line));
  return line < 0 ? undefined : `line ${line + 1} has a no-break space; use ordinary spaces`;
}
