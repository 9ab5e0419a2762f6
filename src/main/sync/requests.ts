import { RESPONSE_TIMEOUT_MS } from "../../shared/constants.js";
import { present, VerityError } from "../../shared/errors.js";
import { identifyBlocks } from "../../shared/merkle/block-roots.js";
import { BufferPool, type PooledBuffer } from "../pool/buffer-pool.js";
import { type Batch, NOT_WANTED } from "./batch.js";
import { download } from "./download.js";
import { logRejectedChunk } from "./log-rejected-chunk.js";
import type { Pass } from "./pass.js";
import type { PeerState } from "./peer-state.js";
import { PENALTY } from "./sync-context.js";
import type { Failure } from "./types.js";

/** A peer whose request fails with a score below this leaves the pass. */
const FAILING_SCORE = -17;

export function sendRequest(pass: Pass, peer: PeerState, batch: Batch): void {
  const { sync } = pass;
  batch.state = "downloading";
  batch.peer = peer;
  batch.times = { startedMs: sync.nowMs, lastDataMs: sync.nowMs, blockedMs: sync.blockedMs };
  const take = (minBytes: number): PooledBuffer => {
    const bytes = BufferPool.sizeFor(minBytes);
    if (!pass.makeRoom(batch, bytes)) {
      // Raises the block size estimate, or the request would be repeated with too little memory.
      if (bytes > batch.bufferBytes) sync.blockBytes = Math.max(sync.blockBytes, bytes);
      throw NOT_WANTED;
    }
    sync.heldBytes += bytes;
    return sync.deps.buffers.take(bytes, () => {
      sync.heldBytes -= bytes;
    });
  };
  const end = (error?: unknown): void => {
    batch.result = { error };
    sync.wake();
  };
  download(peer.source, batch, take, () => batch === pass.batches[0] && sync.wake()).then(end, end);
}

/** Takes in what has arrived for a request. If that is over, it is ended and its peer is scored. */
export function checkRequest(pass: Pass, peer: PeerState, batch: Batch): void {
  const { nowMs, blockedMs, options, deps } = pass.sync;
  const { result, times } = batch;
  try {
    identifyChunks(pass, peer, batch);
    if (batch.state !== "downloading") return;
    if (result?.error) throw result.error;
    if (result) onAnswer(pass, peer, batch);
    else if (!pass.sync.mayAsk(peer)) throw NOT_WANTED;
    else if (nowMs - times.startedMs >= options.timeoutMs)
      throw new VerityError("TIMEOUT", `no whole response within ${options.timeoutMs} ms`);
  } catch (error) {
    if (!(error instanceof VerityError) && error !== NOT_WANTED) throw error;
    if (batch.chunks[0])
      logRejectedChunk(deps.rejections, batch.chunks[0].chunk, error, peer.source);
    // A server ends an answer that is not read in time.
    const isOurs = blockedMs - times.blockedMs > RESPONSE_TIMEOUT_MS / 2;
    if (error instanceof VerityError && !isOurs) onFailure(pass, peer, batch, error);
    else pass.endRequest(batch);
  }
}

/** Blocks are hashed far faster together, so this is done once in each step. */
function identifyChunks(pass: Pass, peer: PeerState, batch: Batch): void {
  const { sync } = pass;
  if (batch.chunks.length === 0) return;
  for (const { slot, root, parentRoot } of identifyBlocks(batch.chunks.map(({ ssz }) => ssz))) {
    const { chunk, ssz } = present(batch.chunks[0], "the block's chunk");
    const hasProof = ssz.length < chunk.payloadBytes;
    // By root, an empty proof is an honest peer's way to say that it holds none.
    if (!hasProof && root === batch.root) {
      pass.endRequest(batch, true);
      return;
    }
    batch.add({ slot, root, parentRoot, peer, chunk, hasProof });
    batch.times.lastDataMs = sync.nowMs;
    peer.hasSent = true;
    if (batch.received.count === 1) peer.score.reward(1);
    sync.blockBytes += (chunk.end - chunk.start - sync.blockBytes) / 8;
  }
}

function onAnswer(pass: Pass, { score, speed }: PeerState, batch: Batch): void {
  const { count, bytes } = batch.received;
  const elapsedMs = Math.max(pass.sync.nowMs - batch.times.startedMs, 1);
  const answerMs = (elapsedMs + (speed.answerMs || elapsedMs)) / 2;
  pass.endRequest(batch, count === 0);
  if (count === 0) score.reward(0);
  else Object.assign(speed, { answerMs, bytesPerMs: bytes / elapsedMs });
}

/** The blocks that came before the failure stand. */
function onFailure(pass: Pass, peer: PeerState, batch: Batch, failure: Failure): void {
  const [{ sync }, { code }, isEmpty] = [pass, failure, batch.received.count === 0];
  pass.endRequest(batch, isEmpty && code === "RESOURCE_UNAVAILABLE" && batch.root !== undefined);
  if (code === "RESOURCE_UNAVAILABLE") {
    if (!isEmpty || batch.root) return;
    peer.lowestServed = Math.max(peer.lowestServed, batch.from + 1);
    sync.report(peer, failure);
  } else if (code === "DECODE_ERROR" || code === "BLOCK_OUTSIDE_REQUEST") sync.ban(peer, failure);
  else if (code === "UNSUPPORTED_FORK") {
    sync.penalize(peer, PENALTY.wrong, failure);
    peer.isDropped = true;
  } else if (code === "TIMEOUT" && !isEmpty) sync.penalize(peer, PENALTY.late, failure);
  else if (!isEmpty) sync.report(peer, failure);
  else if (code === "TIMEOUT" || peer.score.value < FAILING_SCORE) pass.fail(peer, failure);
  else sync.penalize(peer, PENALTY.failed, failure);
}
