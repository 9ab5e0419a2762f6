import { parseRoot, type Root } from "../../shared/bytes.js";
import { present, VerityError } from "../../shared/errors.js";
import type { CommitSnapshot } from "../chain/reads/commit-snapshot.js";
import { type ChunkDeps, readChunks } from "../serve/block-chunks.js";
import { streamBlocks } from "../serve/block-stream.js";
import { type MaintenanceOptions, trackProgress } from "./progress.js";

/** Which slots to export, both ends included. */
export interface ExportOptions extends MaintenanceOptions {
  /** By default, the lowest slot from which all proofs are held. */
  readonly from?: number | undefined;
  /** By default, the tip's. */
  readonly to?: number | undefined;
  /** Exports this block and its ancestors, on whichever branch, in place of the head and its ancestors. */
  readonly tip?: Root | undefined;
}

/** What an export wrote. */
export interface ExportResult {
  /** The first slot. */
  readonly from: number;
  /** The last slot, which is never past the tip's. */
  readonly to: number;
  /** How many blocks lie between them. */
  readonly blocks: number;
  /** The length of the response. */
  readonly bytes: number;
}

/** Writes one branch's blocks in a range of slots, both ends included, as one response. */
export async function exportBlocks(
  deps: ChunkDeps,
  commit: CommitSnapshot,
  write: (chunks: AsyncIterable<Uint8Array>) => Promise<void>,
  options: ExportOptions,
): Promise<ExportResult> {
  const { servedFromSlot, head } = commit.status;
  const tip = commit.node(parseRoot(options.tip ?? head.root));
  if (!tip)
    throw new VerityError("NOT_FOUND", `no block with a state is stored for ${options.tip}`);
  const { from = servedFromSlot, to = Math.max(from, tip.slot) } = options;
  if (Math.min(from, to) < servedFromSlot) {
    const message = `proofs are held from slot ${servedFromSlot}; start the range there or later`;
    throw new VerityError("RESOURCE_UNAVAILABLE", message);
  }
  // Genesis has no proof, and is never sent.
  const first = Math.max(1, from);
  const fork = tip.commonAncestor(present(commit.node(head.root), "the head"));
  const aside = tip.ancestorsAbove(Math.max(fork.slot, first - 1)).filter(({ slot }) => slot <= to);
  const blocks = (await commit.canonicalBlocks(first, Math.min(to, fork.slot))).concat(
    aside.reverse(),
  );
  const advance = trackProgress(blocks.length, options);
  let bytes = 0;
  async function* chunks(): AsyncGenerator<Uint8Array> {
    const pages = streamBlocks(
      (page) => commit.during(() => readChunks(deps, commit, page, false)),
      blocks,
    );
    for await (const chunk of pages) {
      advance("blocks", 1);
      bytes += chunk.length;
      yield chunk;
    }
  }
  await write(chunks());
  return { from, to: Math.min(to, Math.max(from, tip.slot)), blocks: blocks.length, bytes };
}
