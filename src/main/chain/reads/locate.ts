import {
  type BlockRef,
  parseRoot,
  type Root,
  readRoot,
  readUint64,
} from "../../../shared/bytes.js";
import { requireInteger, VerityError } from "../../../shared/errors.js";
import { HEADER } from "../../../shared/ssz/block-bytes.js";
import { corruption, missingRow } from "../../store/reader.js";
import { tables } from "../../store/schema.js";
import { checkHeaders, readHeaderRow } from "./block-rows.js";
import type { Moment } from "./moment.js";

/** A canonical slot, a block root, a state root, or one of four names. */
export type BlockId = number | Root | "head" | "justified" | "finalized" | "genesis";

const NAMES = ["head", "justified", "finalized", "genesis"] as const;

/** Reads an id as a person types it, or throws `INVALID_ARGUMENT`. */
export function parseBlockId(text: string): BlockId {
  if (/^0x/i.test(text)) return parseRoot(text);
  if (/^\d+$/.test(text)) return Math.min(Number(text), Number.MAX_SAFE_INTEGER);
  const name = NAMES.find((known) => known === text);
  if (name) return name;
  const message = `${JSON.stringify(text)} is not a slot, a 0x root, or one of ${NAMES.join(", ")}`;
  throw new VerityError("INVALID_ARGUMENT", message);
}

/** The stored blocks among `roots`. Those below the anchor are not in the tree, only in the tables. */
export async function locateRoots(moment: Moment, roots: readonly Root[]): Promise<BlockRef[]> {
  const outside = [...new Set(roots.filter((root) => !moment.node(root)))];
  const [headers, bodies] = await Promise.all([
    moment.reader.getMany(tables.headers, outside),
    moment.reader.getMany(tables.bodies, outside),
  ]);
  const backfilled = new Map<Root, BlockRef>();
  outside.forEach((root, at) => {
    const header = headers[at];
    if (!header && bodies[at]) throw missingRow(tables.headers, root);
    if (!header) return;
    checkHeaders([root], [header]);
    const block = { slot: readUint64(header, HEADER.slot), root };
    if (block.slot >= moment.status.anchor.slot) throw missingRow(tables.parents, block);
    backfilled.set(root, block);
  });
  return roots.flatMap((root) => moment.node(root) ?? backfilled.get(root) ?? []);
}

async function requireWholeIndex(moment: Moment): Promise<void> {
  const indexed = new Set<Root>();
  for await (const page of moment.reader.scan(tables.stateRoots))
    for (const [, root] of page) indexed.add(root);
  const lost = moment.nodes().find(({ root }) => !indexed.has(root));
  if (!lost) return;
  const header = await readHeaderRow(moment.reader, lost.root);
  throw missingRow(tables.stateRoots, readRoot(header, HEADER.stateRoot));
}

/** Finds the block that an id stands for. */
export class Locator {
  /** A lost `state_roots` row would read as "no such state", so the first miss checks them all. */
  #indexChecked: Promise<void> | undefined;

  async locate(moment: Moment, given: BlockId): Promise<BlockRef | undefined> {
    const id = typeof given === "number" ? requireInteger("a slot", given) : parseBlockId(given);
    if (id === "head" || id === "justified" || id === "finalized") return moment.status[id];
    if (id === "genesis") return this.locate(moment, 0);
    if (typeof id === "number") return (await moment.canonicalBlocks(id, id))[0];
    return (await locateRoots(moment, [id]))[0] ?? this.#byStateRoot(moment, id);
  }

  async #byStateRoot(moment: Moment, stateRoot: Root): Promise<BlockRef | undefined> {
    const root = await moment.reader.get(tables.stateRoots, stateRoot);
    if (root === undefined) {
      this.#indexChecked ??= moment.during(requireWholeIndex).catch((error: unknown) => {
        // The fault may pass, so the next miss checks again.
        this.#indexChecked = undefined;
        throw error;
      });
      await this.#indexChecked;
      return undefined;
    }
    const node = moment.node(root);
    const header = node && (await readHeaderRow(moment.reader, root));
    if (header && readRoot(header, HEADER.stateRoot) === stateRoot) return node;
    throw corruption(tables.stateRoots, stateRoot, `${root} is not the block of this state`);
  }
}
