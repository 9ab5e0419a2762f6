import { abortable, linkAbort } from "../../../shared/async/promises.js";
import { type BlockRef, parseRoot, type Root } from "../../../shared/bytes.js";
import { requireInteger, VerityError } from "../../../shared/errors.js";
import { type ChunkPage, readChunks } from "../chain/reads/block-chunks.js";
import { streamBlocks } from "../chain/reads/block-stream.js";
import type { CommitSnapshot, TreePlace } from "../chain/reads/commit-snapshot.js";
import type { CommittedChain } from "../chain/reads/committed-chain.js";
import { BULK_PAGE_BLOCKS, type SharedReadDeps } from "../chain/reads/shared-proofs.js";
import { slotBound } from "../store/key-codecs.js";
import { tables } from "../store/schema.js";
import { type MaintenanceOptions, trackProgress } from "./progress.js";

/** Which slots to export, both ends included. */
export interface ExportOptions extends MaintenanceOptions {
  /** By default, the lowest slot from which all proofs up to `to` are held. */
  readonly from?: number | undefined;
  /** By default, the tip's. */
  readonly to?: number | undefined;
  /** Exports this block and its ancestors, on whichever branch, in place of the head and its ancestors. */
  readonly tip?: Root | undefined;
  /**
   * Spares a copy of each block. A piece then holds several whole chunks, lies in shared memory, and is
   * valid until the next is asked for. By default each piece is one chunk, in a buffer of its own.
   */
  readonly shared?: boolean | undefined;
  /**
   * Writes a block whose proof has expired with an empty one, and by default starts at the first of
   * the stored blocks. Only a node that has such a block in a gap takes it.
   */
  readonly withExpired?: boolean | undefined;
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

export interface ExportDeps {
  readonly committed: CommittedChain;
  readonly chunks: SharedReadDeps;
}

export type ResponseWriter = (response: AsyncIterable<Uint8Array>) => Promise<void>;

/** How long a stopped export waits for its writer, which may have a partial file to remove. */
const CLEAN_UP_MS = 1000;
const MAX_RUNS_NAMED = 8;

function proofNotStored({ history }: CommitSnapshot, slot: number): VerityError {
  const named = history.proofRuns
    .slice(-MAX_RUNS_NAMED)
    .map(({ from, to }) =>
      Number.isFinite(to) ? `for slots ${from} to ${to - 1}` : `from slot ${from}`,
    );
  const others = history.proofRuns.length > named.length ? ", among others" : "";
  const message = `the proof of slot ${slot} is not stored; proofs are held ${named.join(" and ")}${others}`;
  return new VerityError("RESOURCE_UNAVAILABLE", message, { slot });
}

/** The runs do not tell whether an old side block below the checkpoint has its proof, so its row does. */
async function findWithoutProof(
  { history, reader }: CommitSnapshot,
  blocks: readonly BlockRef[],
): Promise<BlockRef | undefined> {
  for (const block of blocks.filter((each) => !history.mustHaveProof(each))) {
    const range = { from: slotBound(block.slot), to: slotBound(block.slot + 1) };
    let isStored = false;
    for await (const keys of reader.scanKeys(tables.proofs, range))
      isStored ||= keys.some(({ root }) => root === block.root);
    if (!isStored) return block;
  }
  return undefined;
}

/** The blocks of the tip's branch in these slots. It throws unless all their proofs are stored. */
async function selectBlocks(
  commit: CommitSnapshot,
  { node: tip, tip: canonicalTip }: TreePlace,
  from: number,
  to: number,
  withExpired: boolean,
): Promise<BlockRef[]> {
  const { history } = commit;
  // Genesis has no proof, and is never sent.
  const first = Math.max(1, from);
  const fork = tip.commonAncestor(canonicalTip);
  const lastCanonical = Math.min(to, fork.slot);
  const aside = tip.atOrBefore(to)?.ancestorsAbove(Math.max(fork.slot, first - 1)) ?? [];
  for await (const page of commit.ancestryInPages(first, lastCanonical)) {
    const lacking = page.find(({ slot }) =>
      withExpired ? !history.hasBody(slot) : !history.hasProof(slot),
    );
    if (lacking) throw proofNotStored(commit, lacking.slot);
  }
  aside.reverse();
  const lost = withExpired ? undefined : await findWithoutProof(commit, aside);
  if (lost) throw proofNotStored(commit, lost.slot);
  return (await commit.canonicalBlocks(first, lastCanonical)).concat(aside);
}

/** A branch that a move to a checkpoint left behind may end in a gap, so the run at its fork counts. */
function firstWithProofs(
  { history }: CommitSnapshot,
  { node, tip }: TreePlace,
  last: number,
): number {
  const fork = node.commonAncestor(tip);
  const isLeftBehind = fork.slot < Math.min(last, history.checkpoint.slot);
  if (!isLeftBehind) return history.proofRunAt(last)?.from ?? 0;
  return history.proofRunAt(fork.slot)?.from ?? fork.slot + 1;
}

/** Writes one branch's blocks in a range of slots, both ends included, as one response. */
export async function exportBlocks(
  deps: ExportDeps,
  commit: CommitSnapshot,
  write: ResponseWriter,
  options: ExportOptions,
): Promise<ExportResult> {
  const { status } = commit;
  const place = commit.locate(parseRoot(options.tip ?? status.head.root));
  if (!place)
    throw new VerityError("NOT_FOUND", `no block with a state is stored for ${options.tip}`);
  const tip = place.node;
  const last = Math.min(requireInteger("to", options.to ?? tip.slot), tip.slot);
  const { withExpired = false } = options;
  const oldest = withExpired ? commit.history.blockRunAt(last)?.from : undefined;
  const from = requireInteger(
    "from",
    options.from ?? oldest ?? firstWithProofs(commit, place, last),
  );
  const blocks = await selectBlocks(commit, place, from, last, withExpired);
  const chunkOptions = { emptyProofs: withExpired ? "all" : "none", bypassesCache: true } as const;

  const advance = trackProgress(blocks.length, options);
  // However the export ends, its pages go back to the pool and no more are read.
  const ended = new AbortController();
  const unlinkAbort = linkAbort(ended, options.signal);
  const readPage = (page: readonly BlockRef[]): Promise<ChunkPage> =>
    deps.committed.read(() => readChunks(deps.chunks, commit, page, chunkOptions), commit);
  let bytes = 0;
  async function* chunks(): AsyncGenerator<Uint8Array> {
    const isShared = options.shared ?? false;
    let left = blocks.length;
    for await (const piece of streamBlocks(readPage, blocks, {
      signal: ended.signal,
      isShared,
      isBulk: true,
    })) {
      const count = isShared ? Math.min(left, BULK_PAGE_BLOCKS) : 1;
      left -= count;
      advance("blocks", count);
      bytes += piece.length;
      yield piece;
    }
  }
  try {
    await abortable(write(chunks()), ended.signal, { graceMs: CLEAN_UP_MS });
  } finally {
    unlinkAbort();
    ended.abort();
  }
  const to = Math.min(options.to ?? Number.POSITIVE_INFINITY, Math.max(from, tip.slot));
  return { from, to, blocks: blocks.length, bytes };
}
