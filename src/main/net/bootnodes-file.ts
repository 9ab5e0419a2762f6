import { MIB } from "../../shared/constants.js";
import { readYamlFile } from "../../shared/files/read-yaml.js";
import { requireNetworkPackages } from "./require-libp2p.js";

/**
 * Reads a `nodes.yaml`, a list of ENRs or multiaddrs, and returns their multiaddrs. Throws
 * `INVALID_ARGUMENT` with the line of a mistake.
 */
export async function readBootnodes(path: string): Promise<string[]> {
  requireNetworkPackages();
  const { parseBootnode } = await import("./addresses.js");
  const { isScalar, isSeq } = await import("yaml");
  const { contents, placeOf, isEmpty, invalid } = await readYamlFile(path, MIB);
  if (isEmpty(contents)) return [];
  if (!isSeq(contents)) throw invalid('expected a list, with a line "- enr:…" for each node');
  return contents.items.map((item) => {
    const line = placeOf(item);
    if (!isScalar(item))
      throw invalid(`${line} is not one address; is there a space after a colon?`);
    return parseBootnode(String(item.value), `${path}: ${line}:`).address;
  });
}
