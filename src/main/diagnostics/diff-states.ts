import {
  BitListType,
  ContainerType,
  ListCompositeType,
  type Type,
  UintBigintType,
} from "@chainsafe/ssz";
import { asBuffer, ROOT_BYTES, readRoot, toHex, ZERO_ROOT } from "../../shared/bytes.js";
import { describeScheme } from "../../shared/chain-parameters.js";
import { present, requireInteger } from "../../shared/errors.js";
import { stateRoot } from "../../shared/merkle/roots.js";
import { bitCount, hasBit } from "../../shared/ssz/bitlist.js";
import { HEADER, withStateRoot } from "../../shared/ssz/block-bytes.js";
import { containersOf } from "../../shared/ssz/containers.js";
import { snakeCase } from "../../shared/ssz/json.js";
import { Layout } from "../../shared/ssz/layout.js";
import { countValidators, schemeOfRegistry } from "../../shared/ssz/registry.js";
import { joinState, type StateFields, splitState } from "../../shared/ssz/state-bytes.js";

/** A field in which two states differ. */
export interface StateDifference {
  /** Such as `latest_justified.slot`, `historical_block_hashes[17]` or `justified_slots.length`. States of two signature schemes have one difference, `scheme`, which names them. */
  readonly path: string;
  /** The value in the first state: decimal digits or `0x` hex, or `null` past the end of a list. */
  readonly a: string | null;
  /** The same in the second state. */
  readonly b: string | null;
  /** What a bit stands for, where that is the same in both states. */
  readonly meaning?: string;
}

/** Where two states differ. */
export interface StateComparison {
  /** Whether they are equal. */
  readonly same: boolean;
  /** In the order of the fields. */
  readonly differences: readonly StateDifference[];
  /** By path, how many further items of a list differ. */
  readonly omitted: Readonly<Record<string, number>>;
}

const ITEMS_PER_LIST = 8;
/** Equal stretches of this many items are passed over with one comparison. */
const ITEMS_PER_STRETCH = 512;

/** A list as its length, and a way to compare and to read its items. */
interface ListPair {
  readonly lengths: readonly [number, number];
  isSameStretch(from: number, to: number): boolean;
  isSameItem(index: number): boolean;
  add(index: number, path: string): void;
}

/** Compares the bytes of fields, and never decodes the lists, which take megabytes. */
class Comparison {
  readonly differences: StateDifference[] = [];
  readonly omitted: Record<string, number> = {};
  readonly #states: readonly StateFields[];
  readonly #limit: number;

  constructor(states: readonly StateFields[], limit: number) {
    this.#states = states;
    this.#limit = limit;
  }

  compare(type: Type<unknown>, path: string, a: Buffer | undefined, b: Buffer | undefined): void {
    if (a && b?.equals(a)) return;
    if (type instanceof ContainerType) {
      const layout = new Layout<string>(type);
      const [inA, inB] = [a, b].map((bytes) => bytes && layout.split(bytes));
      for (const [name, field] of Object.entries<Type<unknown>>(type.fields))
        this.compare(field, (path && `${path}.`) + snakeCase(name), inA?.[name], inB?.[name]);
    } else if (a && b && type instanceof ListCompositeType) {
      this.#compareList(path, this.#items(type.elementType, a, b));
    } else if (a && b && type instanceof BitListType) {
      this.#compareList(path, this.#bits(path, a, b));
    } else {
      const show = (bytes: Buffer): string =>
        type instanceof UintBigintType ? String(bytes.readBigUInt64LE()) : toHex(bytes);
      this.differences.push({ path, a: a ? show(a) : null, b: b ? show(b) : null });
    }
  }

  #compareList(path: string, list: ListPair): void {
    const [a, b] = list.lengths;
    if (a !== b) this.differences.push({ path: `${path}.length`, a: `${a}`, b: `${b}` });
    const shared = Math.min(a, b);
    const longest = Math.max(a, b);
    let count = 0;
    for (let from = 0; from < longest; from += ITEMS_PER_STRETCH) {
      const to = Math.min(from + ITEMS_PER_STRETCH, longest);
      if (to <= shared && list.isSameStretch(from, to)) continue;
      for (let index = from; index < to; index++) {
        if (index < shared && list.isSameItem(index)) continue;
        if (count++ < this.#limit) list.add(index, `${path}[${index}]`);
      }
    }
    if (count > this.#limit) this.omitted[path] = count - this.#limit;
  }

  #items(type: Type<unknown>, a: Buffer, b: Buffer): ListPair {
    const size = present(type.fixedSize ?? undefined, "the size of an item");
    const itemOf = (list: Buffer, index: number): Buffer | undefined =>
      index * size < list.length ? list.subarray(index * size, (index + 1) * size) : undefined;
    return {
      lengths: [a.length / size, b.length / size],
      isSameStretch: (from, to) =>
        a.compare(b, from * size, to * size, from * size, to * size) === 0,
      isSameItem(index) {
        // For so few bytes, a loop is faster than a call into native code.
        for (let at = index * size; at < (index + 1) * size; at++)
          if (a[at] !== b[at]) return false;
        return true;
      },
      add: (index, path) => this.compare(type, path, itemOf(a, index), itemOf(b, index)),
    };
  }

  #bits(listPath: string, a: Buffer, b: Buffer): ListPair {
    const bitOf = (bits: Buffer, index: number): string | null =>
      index < bitCount(bits) ? `${Number(hasBit(bits, index))}` : null;
    return {
      lengths: [bitCount(a), bitCount(b)],
      isSameStretch(from, to) {
        const start = from / 8;
        const end = Math.ceil(to / 8);
        return a.compare(b, start, end, start, end) === 0;
      },
      isSameItem: (index) => hasBit(a, index) === hasBit(b, index),
      add: (index, path) => {
        const meanings = this.#states.map((state) => meaningOfBit(state, listPath, index));
        const [meaning, other] = new Set(meanings.filter((it) => it !== undefined));
        const values = { a: bitOf(a, index), b: bitOf(b, index) };
        this.differences.push({ path, ...values, ...(meaning && !other && { meaning }) });
      },
    };
  }
}

function meaningOfBit(state: StateFields, listPath: string, index: number): string | undefined {
  if (listPath === "justified_slots")
    return `slot ${state.latestFinalized.readBigUInt64LE(ROOT_BYTES) + BigInt(1 + index)}`;
  const validators = countValidators(state);
  const rootAt = Math.floor(index / validators) * ROOT_BYTES;
  if (!(rootAt < state.justificationsRoots.length)) return undefined;
  return `whether validator ${index % validators} voted for ${readRoot(state.justificationsRoots, rootAt)}`;
}

/** Some clients fill in the header's state root, which would show as a difference that is none. */
function withZeroStateRoot(ssz: Buffer): Buffer {
  const fields = splitState(ssz);
  const filledIn = readRoot(fields.latestBlockHeader, HEADER.stateRoot);
  if (filledIn === ZERO_ROOT) return ssz;
  const zeroed = {
    ...fields,
    latestBlockHeader: withStateRoot(fields.latestBlockHeader, ZERO_ROOT),
  };
  return stateRoot(zeroed) === filledIn ? joinState(zeroed) : ssz;
}

/**
 * The fields in which the SSZ of two `State`s differs. Of each list it gives the first `limit` items
 * that differ, by default 8.
 */
export function diffStates(
  a: Uint8Array,
  b: Uint8Array,
  { limit = ITEMS_PER_LIST }: { readonly limit?: number } = {},
): StateComparison {
  const inA = splitState(a);
  const inB = splitState(b);
  const scheme = schemeOfRegistry(inA.validators);
  const other = schemeOfRegistry(inB.validators);
  const comparison = new Comparison([inA, inB], requireInteger("limit", limit, 1, 2 ** 16));
  // Such states are of two chains, and their registries cannot be compared key by key.
  if (scheme !== other) {
    const difference = { path: "scheme", a: describeScheme(scheme), b: describeScheme(other) };
    return { same: false, differences: [difference], omitted: {} };
  }
  comparison.compare(
    containersOf(scheme).State,
    "",
    withZeroStateRoot(asBuffer(a)),
    withZeroStateRoot(asBuffer(b)),
  );
  const { differences, omitted } = comparison;
  return { same: differences.length === 0, differences, omitted };
}
