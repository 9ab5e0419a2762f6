import type { SlotRange } from "../bytes.js";
import { VerityError } from "../errors.js";
import { groupBy, runsOf } from "../lists.js";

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
    if (!Array.isArray(indexes))
      throw new VerityError(
        "INVALID_ARGUMENT",
        "nodes must give a list of validators for each name",
      );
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
  return groupBy(validators, ({ node }) => node);
}

/**
 * Text from a peer or a file, which must not end a log line or drive a terminal. The zero-width
 * non-joiner and joiner stay, since Persian and emoji are spelt with them.
 */
export function printable(text: string, maxLength: number): string {
  const start = [...text.slice(0, 2 * maxLength)].slice(0, maxLength).join("");
  return start.replace(/(?!\p{Join_Control})[\p{C}\p{Zl}\p{Zp}]/gu, "\ufffd");
}

/** The blocks of Unicode that are set aside for scripts written from right to left. */
const RIGHT_TO_LEFT =
  /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

/** Keeps a name that is written from right to left from reordering the words around it. */
export const isolated = (name: string): string =>
  RIGHT_TO_LEFT.test(name) ? `\u2068${name}\u2069` : name;

/** Such as "1 slot" or "3 slots". */
export const counted = (count: number, noun: string): string =>
  `${count} ${noun}${count === 1 ? "" : "s"}`;

/** As in "1 to 40 and 51 to 89". */
export function formatRanges(ranges: readonly SlotRange[]): string {
  const texts = ranges.map(({ fromSlot, toSlot }) =>
    fromSlot === toSlot ? String(fromSlot) : `${fromSlot} to ${toSlot}`,
  );
  return [texts.slice(0, -1).join(", "), texts.at(-1)].filter(Boolean).join(" and ");
}

/** As in "slot 4" or "slots 1 to 40". */
export function formatSlots(ranges: readonly SlotRange[]): string {
  const isOne = ranges.length === 1 && ranges[0]?.fromSlot === ranges[0]?.toSlot;
  return `${isOne ? "slot" : "slots"} ${formatRanges(ranges)}`;
}

const cutShort = (items: readonly string[]): string =>
  items.slice(0, MAX_LISTED).join(", ") + (items.length > MAX_LISTED ? ", …" : "");

/** A text for each node. The word before the indices keeps them from reading as a count. */
export function describeByNode(validators: readonly Named[]): string[] {
  return [...groupByNode(validators)].map(([node, group]) => {
    const indexes = group.map(({ index }) => index);
    const isLong = group.length > MAX_LISTED;
    const list = cutShort(isLong ? runsOf(indexes) : indexes.map(String));
    const text = `${group.length === 1 ? "validator" : "validators"} ${list}`;
    if (node === null) return text;
    // Nodes usually take validators in turn, so their indices form no runs.
    return `${isolated(node)} (${isLong ? `${group.length} validators` : text})`;
  });
}

/** Such as `validator 0` or `ream_0 (validator 1), zeam_0 (validators 4, 5)`. A long list is cut short, and then counted. */
export function listValidators(validators: readonly Named[]): string {
  const total = validators.length > MAX_LISTED ? ` (${validators.length} in all)` : "";
  return cutShort(describeByNode(validators)) + total;
}

export const withNodeNames = (
  indexes: readonly number[],
  names: readonly (string | undefined)[],
): Named[] => indexes.map((index) => ({ index, node: names[index] ?? null }));

/** A rejected block whose record is damaged has the start of 1970 for its time. */
export const knownTimeOf = (time: string): string | null => (Date.parse(time) > 0 ? time : null);

/** A verdict on the network comes before its causes, but what holds this node back comes first of all. */
export function inReadingOrder<T>(verdict: string, finality: T | null, causes: readonly T[]): T[] {
  if (finality === null) return [...causes];
  const leads = verdict === "finalizing" || verdict === "stalled";
  return leads ? [finality, ...causes] : [...causes, finality];
}
