import { MIB } from "../../shared/constants.js";
import { Batch, LOOKUP_BYTES, MAX_BATCH_SLOTS } from "./batch.js";
import type { Pass } from "./pass.js";
import type { PeerState } from "./peer-state.js";
import { sendRequest } from "./requests.js";
import { PENALTY, type SyncContext } from "./sync-context.js";

const MAX_REQUESTS = 64;
/** Bounds the queue where blocks are tiny or slots empty. */
const MAX_BATCHES = 1024;
/** Larger batches save round trips; smaller ones spread over more peers and lose less to a slow one. */
const BATCH = { bytes: 3 * MIB, maxShare: 3 / 32 };
/** A request costs both ends as much CPU as many blocks do, so a fast peer gets this long's worth. */
const FAST_BATCH_MS = 250;
/** The share of `aheadBytes` that requests are planned for, since blocks may be larger than expected. */
const PLANNED_SHARE = 3 / 4;
/** A request is late after twice as long as an idle peer takes, and never sooner than this. */
const MIN_LATE_MS = 500;
/** A peer below this score is asked only for what no other can give. One late answer costs 18 s of that. */
const AVOIDED_BELOW = -9;

export function batchSlots({ options, blockBytes }: SyncContext, peer: PeerState): number {
  const fastBytes = peer.score.value > 0 ? peer.speed.bytesPerMs * FAST_BATCH_MS : 0;
  const bytes = Math.max(BATCH.bytes, Math.min(fastBytes, options.aheadBytes * BATCH.maxShare));
  return options.rangeSlots ?? Math.min(Math.ceil(bytes / blockBytes), MAX_BATCH_SLOTS);
}

/** The peers that can take a request now, best first. A positive score allows two at a time. */
function available({ sync, requests }: Pass, peers: PeerState[], isNext = false): PeerState[] {
  const rated = peers.map((peer) => {
    const score = peer.score.value;
    const rank = score < AVOIDED_BELOW ? 0 : isNext && score > 0 ? 2 : 1;
    return { peer, score, rank, load: requests.filter((batch) => batch.peer === peer).length };
  });
  const best = Math.max(...rated.map(({ rank }) => rank));
  return rated
    .filter(({ rank, peer }) => rank === best && peer.backoffUntilMs <= sync.nowMs)
    .filter(({ score, load }) => load < (score > 0 ? 2 : 1))
    .sort((a, b) => a.load - b.load || b.score - a.score)
    .map(({ peer }) => peer);
}

/** A late request ends if an idle peer can take it over, or a silent one if another peer waits for a pass. */
function endIfLate(pass: Pass, peer: PeerState, batch: Batch): void {
  const [{ sync }, { startedMs, lastDataMs }] = [pass, batch.times];
  if (batch.state !== "downloading" || sync.nowMs - startedMs < MIN_LATE_MS) return;
  const isLate = (sinceMs: number, usualMs: number): boolean =>
    sync.nowMs - sinceMs > Math.max(MIN_LATE_MS, 2 * usualMs) * 2 ** peer.speed.lateCount;
  const others = pass.peersFor(batch).filter((other) => other !== peer);
  const replacement = available(pass, others).find((other) => {
    const { answerMs } = other.speed;
    if (pass.requests.some((open) => open.peer === other)) return false;
    // A peer that has never answered does not replace one that is already sending.
    return answerMs
      ? isLate(startedMs, answerMs)
      : isLate(lastDataMs, peer.speed.answerMs || MIN_LATE_MS);
  });
  const blocksOthers =
    batch === pass.batches[0] &&
    isLate(lastDataMs, MIN_LATE_MS) &&
    sync.due.some((other) => other !== peer && !others.includes(other));
  if (!replacement && !blocksOthers) return;
  const message = `no whole answer came within ${Math.round(sync.nowMs - startedMs)} ms, so another peer was asked`;
  const isReported = Boolean(replacement?.hasSent) && !batch.received.last;
  peer.speed.lateCount++;
  sync.penalize(peer, PENALTY.late, { code: "TIMEOUT", message }, isReported);
  if (replacement && !batch.pinnedTo) pass.endRequest(batch);
  else pass.exclude(peer);
}

/** Gives the first part of a queued batch to the best peer, if there is one and memory allows. */
function start(pass: Pass, queued: Batch): void {
  const [{ sync, batches }, { pinnedTo, root }] = [pass, queued];
  const peers = pass.peersFor(queued).filter((peer) => peer === (pinnedTo ?? peer));
  const [peer] = available(pass, peers, queued === batches[0]);
  if (!peer) return;
  const range = root ? queued : pass.partOf(peer, queued, batchSlots(sync, peer));
  const batch = new Batch(range, pinnedTo, root);
  // About a third of the answer, so that little of its last buffer stays empty.
  const thirdBytes = ((batch.to - batch.from) * sync.blockBytes) / 3;
  const wanted = Math.min(root ? LOOKUP_BYTES : thirdBytes, sync.options.aheadBytes / 16, 2 * MIB);
  batch.bufferBytes = 2 ** Math.round(Math.log2(Math.max(wanted, MIB / 16)));
  if (!pass.makeRoom(queued, Math.max(batch.bufferBytes, 2 * sync.blockBytes))) return;
  if (batch.from === queued.from) queued.from = batch.to;
  else queued.to = batch.from;
  batches.splice(batches.indexOf(queued), queued.from < queued.to ? 0 : 1, batch);
  sendRequest(pass, peer, batch);
}

/** Makes the requests that are due, as far ahead of the importer as the memory allows. */
export function schedule(pass: Pass): void {
  for (const batch of pass.requests) if (batch.peer) endIfLate(pass, batch.peer, batch);
  const [{ blockBytes, options }, { pending, gate }] = [pass.sync, pass.importer];
  let freeBytes = options.aheadBytes * PLANNED_SHARE - (pending.size + gate.size) * blockBytes;
  for (let at = 0; at < MAX_BATCHES && (at === 0 || freeBytes > 0); at++) {
    const next = pass.batches[at];
    if (next?.state === "queued" && (at === 0 || pass.requests.length < MAX_REQUESTS))
      start(pass, next);
    const batch = pass.batches[at];
    if (!batch) return;
    if (batch.state === "downloaded") freeBytes -= batch.blocks.length * blockBytes;
    else freeBytes -= (batch.to - batch.from) * blockBytes + batch.bufferBytes;
  }
}
