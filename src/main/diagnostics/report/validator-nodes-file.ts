import type { ParsedNode } from "yaml";
import { MIB } from "../../../shared/constants.js";
import { printable } from "../../../shared/display/names.js";
import { readYamlFile } from "../../../shared/files/read-yaml.js";
import type { ValidatorNodes } from "./validator-report.js";

/** An annotated file with two keys for each of 4,096 validators takes about 1.6 MB. */
const MAX_FILE_BYTES = 4 * MIB;
const MAX_NAME_LENGTH = 64;

/** Names go into tables and logs. U+FFFD is what a file in another encoding decodes to. */
const isNodeName = (name: string): boolean =>
  /[^\p{C}]/u.test(name) && name === printable(name, MAX_NAME_LENGTH) && !name.includes("\ufffd");

/**
 * Reads lean-quickstart's `validators.yaml` or `annotated_validators.yaml`. Throws `INVALID_ARGUMENT`
 * with the line of a mistake.
 */
export async function readValidatorNodes(path: string): Promise<ValidatorNodes> {
  const { isMap, isScalar, isSeq } = await import("yaml");
  const { contents, placeOf, isEmpty, invalid } = await readYamlFile(path, MAX_FILE_BYTES);
  // Some versions of the genesis tool put the nodes under this key.
  const wrapped = isMap(contents) ? contents.get("validators", true) : undefined;
  const mapping = isMap(wrapped) ? (wrapped as ParsedNode) : contents;
  const expected = "as in validators.yaml or annotated_validators.yaml (not validator-config.yaml)";
  if (!isMap(mapping)) throw invalid(`expected each node's name with its validators, ${expected}`);

  const owners = new Map<number, string>();
  const indexOf = (item: ParsedNode, name: string): number => {
    const value = isMap(item) ? item.get("index", true) : item;
    const text = isScalar(value) ? String(value.value).trim() : "";
    if (!/^\d+$/.test(text))
      throw invalid(`${placeOf(item)} is not a validator's index, ${expected}`);
    const owner = owners.get(Number(text)) ?? name;
    if (owner !== name)
      throw invalid(`${placeOf(item)}: both ${owner} and ${name} have validator ${text}`);
    owners.set(Number(text), name);
    return Number(text);
  };
  const nodes = mapping.items.map(({ key, value }): [string, number[]] => {
    const name = isScalar(key) ? String(key.value) : "";
    if (!isNodeName(name))
      throw invalid(`${placeOf(key)}: a node's name is 1 to 64 printable characters, in UTF-8`);
    if (isEmpty(value)) return [name, []];
    if (!isSeq(value))
      throw invalid(`${placeOf(key)}: ${name} has no list of validators, ${expected}`);
    // The annotated file lists a validator once for each of its keys.
    return [name, [...new Set(value.items.map((item) => indexOf(item, name)))]];
  });
  return Object.fromEntries(nodes);
}
