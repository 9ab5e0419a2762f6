import type { ParsedNode } from "yaml";
import { VerityError } from "../errors.js";
import { readFileLimited } from "./read-file.js";

/** Describes an invisible character that makes a configuration file fail to parse, if there is one. */
export function findInvisibleCharacter(text: string): string | undefined {
  if (/\r(?!\n)/.test(text))
    return "lines end in a carriage return alone; save the file with LF or CRLF line endings";
  const line = text.split("\n").findIndex((line) => /^[^#]*[\u00a0\u2007\u202f]/.test(line));
  return line < 0 ? undefined : `line ${line + 1} has a no-break space; use ordinary spaces`;
}

export interface YamlFile {
  /** Every scalar is text. */
  readonly contents: ParsedNode | null;
  /** Such as `line 3`. */
  placeOf(node: ParsedNode): string;
  /** Whether a value is left out, or is YAML's null. */
  isEmpty(node: ParsedNode | null): boolean;
  /** An `INVALID_ARGUMENT` that names the file. */
  invalid(reason: string): VerityError;
}

export async function readYamlFile(path: string, limitBytes: number): Promise<YamlFile> {
  // Loaded here, as most commands read no YAML and should not wait for it.
  const { isScalar, LineCounter, parseDocument } = await import("yaml");
  const invalid = (reason: string): VerityError =>
    new VerityError("INVALID_ARGUMENT", `${path}: ${reason}`);
  const text = new TextDecoder().decode(
    await readFileLimited(path, limitBytes, "INVALID_ARGUMENT"),
  );
  if (text.includes("\0")) throw invalid("not UTF-8 text; if it is UTF-16, save it as UTF-8");
  // Either may leave valid YAML that lists less than it seems to.
  const cause = findInvisibleCharacter(text);
  if (cause) throw invalid(cause);
  const lineCounter = new LineCounter();
  const { contents, errors } = parseDocument(text, { schema: "failsafe", lineCounter });
  if (errors[0]) throw invalid(`not valid YAML: ${errors[0].message.split(/:?\n/)[0]}`);
  return {
    contents,
    placeOf: ({ range }) => `line ${lineCounter.linePos(range[0]).line}`,
    isEmpty: (node) => node === null || (isScalar(node) && /^(|~|null)$/.test(String(node.value))),
    invalid,
  };
}
