import { Pass } from "./pass.js";
import type { Session } from "./session.js";
import type { Answered } from "./span-queue.js";
import type { Request, Standing } from "./standing.js";
import type { Failure, SlotRange } from "./terms.js";

/** How long peers that have sent nothing may keep those waiting that are on another branch. */
const SILENCE_MS = 1000;

/** Slots for which a peer sent no block. */
interface Blank extends SlotRange {
  readonly peer: Standing;
}

/**
 * Follows one branch upwards from a stored block, for as far as any peer has it. Peers whose blocks
 * do not fit are benched, and get a pass of their own later.
 */
export class ForwardPass extends Pass {
  /** The peer whose branch it was started for. Without one, it goes on from our head. */
  readonly leader: Standing | undefined;
  readonly #isSolo: boolean;
  readonly #startedMs: number;
  /** The slot after the last block committed. */
  #dueSlot: number;
  #tipSource: Standing | undefined;
  #restFrom: number;
  /** Those from `#dueSlot` on, which no block has confirmed yet. */
  #blanks: Blank[] = [];
  readonly #askedForGap = new Set<Standing>();

  constructor(session: Session, from: number, leader?: Standing) {
    super(session);
    this.leader = leader;
    // Its last pass brought nothing, which may have been the doing of those that helped.
    this.#isSolo = leader !== undefined && leader.trials > 0;
    this.#startedMs = session.nowMs;
    this.#dueSlot = this.#restFrom = from;
    if (!leader) return;
    const first = this.batchOf(leader, this.rest());
    if (first.from >= first.to) return;
    this.took(first);
    this.queue.spans.push({ ...first, prefers: leader });
  }

  rest(): SlotRange {
    return { from: this.#restFrom, to: Number.POSITIVE_INFINITY };
  }

  batchOf(peer: Standing, { from, to }: SlotRange): SlotRange {
    const emptySlots = (this.#blanks.at(-1)?.to ?? 0) - this.#dueSlot;
    const slots = this.session.batchSlots(peer, emptySlots);
    return { from, to: Math.min(to, from + slots, this.session.endOf(peer)) };
  }

  took({ to }: SlotRange): void {
    this.#restFrom = to;
  }

  refused({ peer }: Request, failure: Failure): void {
    this.session.report(peer, failure);
    this.bench(peer);
  }

  /**
   * The parent may be a block that another peer left out. An honest sender has it, so that one is
   * asked for the gap; if its block still does not connect, it is on another branch or lying.
   */
  orphaned({ source, block, from, to }: Answered): void {
    const { queue, session } = this;
    const asksSource =
      this.#dueSlot < from &&
      this.#blanks.some(({ peer }) => peer !== source) &&
      !this.#askedForGap.has(source) &&
      queue.heldBytes <= session.settings.aheadBytes;
    if (this.#dueSlot < from)
      queue.spans.unshift({
        from: this.#dueSlot,
        to: from,
        prefers: asksSource ? source : undefined,
      });
    this.#askedForGap.add(source);
    if (asksSource) return;
    source.orphan = block && { slot: block.slot, parentRoot: block.parentRoot };
    this.#blanks.push({ from, to: to - 1, peer: source });
    this.bench(source);
  }

  /** If it is the leader, a helper has drawn the pass onto another branch, and is not to help it again. */
  override bench(peer: Standing): void {
    super.bench(peer);
    const rival = this.#tipSource;
    if (peer === this.leader && rival && rival !== peer) peer.rivals.add(rival);
  }

  override end(): void {
    super.end();
    for (const blank of this.#blanks) {
      blank.peer.noteBlank(blank);
      blank.peer.isProven &&= !this.session.wantsHeadOf(blank.peer) || blank.peer === this.leader;
    }
  }

  protected offers(peer: Standing, { from }: SlotRange): boolean {
    if (this.#isSolo && !this.hasImported && peer !== this.leader) return false;
    if (this.leader && (this.leader.rivals.has(peer) || this.isBenched(this.leader))) return false;
    return from < this.session.endOf(peer) && this.session.wantsHeadOf(peer);
  }

  protected settled({ source, block, from, to }: Answered): void {
    if (!block) {
      this.#blanks.push({ from, to, peer: source });
      return;
    }
    const disproved = this.#blanks.filter((blank) => blank.from < to && to <= blank.to);
    this.#blanks = this.#blanks.filter((blank) => blank.from >= to);
    this.#dueSlot = to;
    this.#tipSource = source;
    this.#askedForGap.clear();
    for (const blank of disproved) {
      blank.peer.noteBlank(blank);
      if (blank.peer !== source) this.bench(blank.peer);
    }
  }

  protected override hasHope(): boolean {
    const isHeldUp =
      !this.leader &&
      this.session.nowMs - this.#startedMs > SILENCE_MS &&
      [...this.session.peers].some((peer) => peer.hasSent && this.isBenched(peer)) &&
      !this.hopefuls().some((peer) => peer.hasSent);
    return !isHeldUp && super.hasHope();
  }
}
