import { VerityError } from "../errors.js";
import { runsOf } from "../lists.js";

/** Enough of a root to tell blocks apart. Commands take it as an id. */
export const shortRoot = (root: string): string => root.slice(0, 10);

/** A list has at most this many numbers or runs, and as many nodes. */
const MAX_LISTED = 12;

interface Named {
  readonly index: number;
  readonly node: string | null;
}

export function nodeNamesByIndex(
  nodes: Readonly<Record<string, readonly number[]>>,
  validatorCount: number,
): (string | undefined)[] {
  const names: (string | undefined)[] = [];
  for (const [name, indexes] of Object.entries(nodes)) {
    for (const index of indexes) {
      if (!Number.isInteger(index) || index < 0 || index >= validatorCount) {
        const message = `node ${name} has validator ${index}, but this chain has validators 0 to ${validatorCount - 1}`;
        throw new VerityError("INVALID_ARGUMENT", message);
      }
      names[index] = name;
    }
  }
  return names;
}

/** The validators of each node, in the order of their first validators. */
export function groupByNode<T extends Named>(validators: readonly T[]): Map<string | null, T[]> {
  const groups = new Map<string | null, T[]>();
  for (const validator of validators) {
    if (!groups.has(validator.node)) groups.set(validator.node, []);
    groups.get(validator.node)?.push(validator);
  }
  return groups;
}

const cutShort = (items: readonly string[]): string =>
  items.slice(0, MAX_LISTED).join(", ") + (items.length > MAX_LISTED ? ", …" : "");

/** Such as `1, 4, 5` or `ream_0 (1), zeam_0 (4, 5)`. A long list is cut short, and then counted. */
export function listValidators(validators: readonly Named[]): string {
  if (validators.length === 0) return "none";
  const isLong = validators.length > MAX_LISTED;
  const groups = [...groupByNode(validators)].map(([node, group]) => {
    const indexes = group.map(({ index }) => index);
    const list = cutShort(isLong ? runsOf(indexes) : indexes.map(String));
    if (node === null) return list;
    // Nodes usually take validators in turn, so their indices form no runs.
    return `${node} (${group.length > MAX_LISTED ? `${group.length} validators` : list})`;
  });
  return cutShort(groups) + (isLong ? ` (${validators.length} in all)` : "");
}
