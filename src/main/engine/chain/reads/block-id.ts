import { findInTurns } from "../../../../shared/async/event-loop.js";
import {
  type BlockRef,
  parseRoot,
  type Root,
  readRoot,
  readUint64,
} from "../../../../shared/bytes.js";
import { requireInteger, VerityError } from "../../../../shared/errors.js";
import { HEADER } from "../../../../shared/ssz/block-bytes.js";
import { tables } from "../../store/schema.js";
import { corruption, missingRow } from "../../store/tables.js";
import { checkHeaders, readHeaderRow } from "./block-rows.js";
import type { CommitSnapshot } from "./commit-snapshot.js";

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

/** The stored blocks among `roots`. Those without a state are in no tree, only in the tables. */
export async function locateRoots(
  commit: CommitSnapshot,
  roots: readonly Root[],
): Promise<BlockRef[]> {
  const outside = [...new Set(roots.filter((root) => !commit.nodeWithState(root)))];
  const [headers, bodies] = await Promise.all([
    commit.reader.getMany(tables.headers, outside),
    commit.reader.getMany(tables.bodies, outside),
  ]);
  const backfilled = new Map<Root, BlockRef>();
  outside.forEach((root, at) => {
    const header = headers[at];
    if (!header && bodies[at]) throw missingRow(tables.headers, root);
    if (!header) return;
    checkHeaders([root], [header]);
    const block = { slot: readUint64(header, HEADER.slot), root };
    if (block.slot >= commit.status.checkpoint.slot) throw missingRow(tables.parents, block);
    if (!commit.history.hasHeader(block.slot)) throw missingRow(tables.canonical, block.slot);
    backfilled.set(root, block);
  });
  return roots.flatMap((root) => commit.nodeWithState(root) ?? backfilled.get(root) ?? []);
}

async function requireWholeIndex(commit: CommitSnapshot): Promise<void> {
  const indexed = new Set<Root>();
  for await (const page of commit.reader.scan(tables.stateRoots))
    for (const [, root] of page) indexed.add(root);
  const lost = await findInTurns(commit.nodesWithStates(), ({ root }) => !indexed.has(root));
  if (!lost) return;
  const header = await readHeaderRow(commit.reader, lost.root);
  throw missingRow(tables.stateRoots, readRoot(header, HEADER.stateRoot));
}

/** Finds the block that an id stands for. */
export class BlockIdResolver {
  /** A lost `state_roots` row would read as "no such state", so the first miss checks them all. */
  #indexChecked: Promise<void> | undefined;

  async locate(commit: CommitSnapshot, given: BlockId): Promise<BlockRef | undefined> {
    const id = typeof given === "number" ? requireInteger("a slot", given) : parseBlockId(given);
    if (id === "head" || id === "justified" || id === "finalized") return commit.status[id];
    if (id === "genesis") return this.locate(commit, 0);
    if (typeof id === "number") return (await commit.canonicalBlocks(id, id))[0];
    return (await locateRoots(commit, [id]))[0] ?? this.#byStateRoot(commit, id);
  }

  async #byStateRoot(commit: CommitSnapshot, stateRoot: Root): Promise<BlockRef | undefined> {
    const root = await commit.reader.get(tables.stateRoots, stateRoot);
    if (root === undefined) {
      this.#indexChecked ??= commit.during(requireWholeIndex).catch((error: unknown) => {
        // The fault may pass, so the next miss checks again.
        this.#indexChecked = undefined;
        throw error;
      });
      await this.#indexChecked;
      return undefined;
    }
    const node = commit.nodeWithState(root);
    const header = node && (await readHeaderRow(commit.reader, root));
    if (header && readRoot(header, HEADER.stateRoot) === stateRoot) return node;
    throw corruption(tables.stateRoots, stateRoot, `${root} is not the block of this state`);
  }
}
