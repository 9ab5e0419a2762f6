import { MIB } from "../../shared/constants.js";
import { VerityError } from "../../shared/errors.js";
import { findInvisibleCharacter } from "../../shared/invisible-characters.js";
import { readFileLimited } from "../files/read-limited.js";
import { requireNetworkPackages } from "./require-libp2p.js";

/**
 * Reads a `nodes.yaml`, a list of ENRs or multiaddrs, and returns their multiaddrs. Throws
 * `INVALID_ARGUMENT` with the line of a mistake.
 */
export async function readBootnodes(path: string): Promise<string[]> {
  requireNetworkPackages();
  const { parseBootnode } = await import("./addresses.js");
  const { isScalar, isSeq, LineCounter, parseDocument } = await import("yaml");
  const invalid = (reason: string): VerityError =>
    new VerityError("INVALID_ARGUMENT", `${path}: ${reason}`);

  const text = new TextDecoder().decode(await readFileLimited(path, MIB, "INVALID_ARGUMENT"));
  if (text.includes("\0")) throw invalid("not UTF-8 text; if it is UTF-16, save it as UTF-8");
  // Either may leave valid YAML that lists fewer nodes than it seems to.
  const cause = findInvisibleCharacter(text);
  if (cause) throw invalid(cause);
  const lineCounter = new LineCounter();
  const { contents, errors } = parseDocument(text, { schema: "failsafe", lineCounter });
  if (errors[0]) throw invalid(`not valid YAML: ${errors[0].message.split(/:?\n/)[0]}`);
  if (contents === null || (isScalar(contents) && /^(|~|null)$/.test(String(contents.value))))
    return [];
  if (!isSeq(contents)) throw invalid('expected a list, with a line "- enr:…" for each node');
  return contents.items.map((item) => {
    const line = `line ${lineCounter.linePos(item.range[0]).line}`;
    if (!isScalar(item))
      throw invalid(`${line} is not one address; is there a space after a colon?`);
    return parseBootnode(String(item.value), `${path}: ${line}:`).address;
  });
}
