import type { DecodedValue } from "../../index.js";
import { asBuffer } from "../../shared/bytes.js";
import { hasCode, messageOf, VerityError } from "../../shared/errors.js";
import {
  type Content,
  isStreamPath,
  writeOutputFile,
} from "../../shared/files/write-output-file.js";
import { joinTexts, sszToJson } from "../../shared/ssz/json.js";
import { sszTypeOf } from "../../shared/ssz/values.js";
import { writeData } from "./standard-output.js";

export const isStandardOutput = (path: string): boolean => path === "-" || path === "/dev/stdout";

async function send(path: string, content: Content): Promise<void> {
  if (!isStandardOutput(path)) return writeOutputFile(path, content);
  const pieces = typeof content === "string" || content instanceof Uint8Array ? [content] : content;
  for await (const piece of pieces) await writeData(piece);
}

/** Writes a command's data to a file, a pipe or, for `-`, standard output. */
export async function writeOutput(path: string, content: Content): Promise<void> {
  try {
    await send(path, content);
  } catch (error) {
    const isStream = isStandardOutput(path) || (await isStreamPath(path));
    if (!isStream || !hasCode(error, "DATABASE_CHANGED")) throw error;
    // What a pipe has taken cannot be taken back, so the read must not start again.
    throw new VerityError("OUTPUT_FAILED", `the output is incomplete: ${messageOf(error)}`);
  }
}

export const valueToJson = (
  { type, scheme, ssz }: DecodedValue,
  newline: string,
): Iterable<string> => sszToJson(sszTypeOf(type, scheme), asBuffer(ssz), newline);

/** Prints JSON of any length: indented for people, or with `--json` on one line. */
export async function printJson(
  textsOf: (newline: string) => Iterable<string>,
  isCompact: boolean | undefined,
): Promise<void> {
  for (const piece of joinTexts(textsOf(isCompact ? "" : "\n"))) await writeData(piece);
  await writeData("\n");
}
