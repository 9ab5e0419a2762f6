import type { DecodedValue } from "../../index.js";
import { asBuffer } from "../../shared/bytes.js";
import { joinTexts } from "../../shared/join-texts.js";
import { sszToJson } from "../../shared/ssz/json.js";
import { sszTypeOf } from "../../shared/ssz/named-types.js";
import { writeData } from "./standard-output.js";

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
