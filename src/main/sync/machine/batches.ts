import { ignore } from "../../../shared/async.js";
import type { BlockRef, Root } from "../../../shared/bytes.js";
import type { Peer } from "./peer.js";
import type { Download, SlotRange } from "./types.js";

/** What one request asks for: a range of slots, or with `root` one block. */
export class Batch implements SlotRange {
  state: "queued" | "downloading" | "downloaded" | "dropped" = "queued";
  from: number;
  to: number;
  readonly root: Root | undefined;
  /** Whether only `peer` may be asked. */
  readonly isPinned: boolean;
  peer: Peer | undefined;
  /** Those that have come, and have not been looked at yet. */
  readonly blocks: Download[] = [];
  /** What has come in all. */
  readonly received = { count: 0, bytes: 0, last: undefined as BlockRef | undefined, atMs: 0 };
  startedMs = 0;
  /** The size of the buffers that its answer is read into. */
  bufferBytes = 0;
  cancel: () => void = ignore;

  constructor({ from, to }: SlotRange, pinnedTo?: Peer, root?: Root) {
    this.from = from;
    this.to = to;
    this.root = root;
    this.isPinned = pinnedTo !== undefined;
    this.peer = pinnedTo;
  }

  /** A queued batch for some of this one's slots. */
  part(range: SlotRange): Batch {
    return new Batch(range, this.isPinned ? this.peer : undefined, this.root);
  }

  drop(): void {
    this.state = "dropped";
    this.cancel();
    for (const { chunk } of this.blocks.splice(0)) chunk.buffer.release();
  }
}

/** The batches of a pass, in the order of their import. */
export class BatchQueue {
  list: Batch[] = [];

  downloading(): Batch[] {
    return this.list.filter(({ state }) => state === "downloading");
  }

  /** Cuts the first or the last slots off a queued batch, as a batch that comes before it. */
  split(batch: Batch, part: SlotRange): Batch {
    if (part.to - part.from === batch.to - batch.from) return batch;
    const first = batch.part(part);
    if (part.from === batch.from) batch.from = part.to;
    else batch.to = part.from;
    this.list.splice(this.list.indexOf(batch), 0, first);
    return first;
  }

  /** An answer may end early after any block, so the slots after its last are queued again. */
  endDownload(batch: Batch, isEmptyAnswer = false): void {
    const { from, to, root, received } = batch;
    const at = this.list.indexOf(batch);
    batch.state = "downloaded";
    batch.cancel();
    if (isEmptyAnswer || (root && received.last)) return;
    if (!received.last) this.list[at] = batch.part({ from, to });
    else if (received.last.slot + 1 < to) {
      batch.to = received.last.slot + 1;
      this.list.splice(at + 1, 0, batch.part({ from: batch.to, to }));
    }
  }

  /** Forgets what a peer has sent or was asked, and queues its slots for others. */
  requeue(peer: Peer): void {
    for (const batch of this.list.splice(0)) {
      const last = this.list.at(-1);
      if (batch.peer !== peer) this.list.push(batch);
      else {
        batch.drop();
        if (last?.state === "queued" && !last.isPinned && last.to === batch.from)
          last.to = batch.to;
        else if (batch.from < batch.to) this.list.push(new Batch(batch));
      }
    }
  }
}
