import { type BlockRef, fromHex, refOf } from "../../shared/bytes.js";
import { type ChainClock, firstIntervalOf } from "../../shared/clock.js";
import { INTERVALS_PER_SLOT } from "../../shared/constants.js";
import { requireInteger } from "../../shared/errors.js";
import { attestationDataOf } from "../../shared/ssz/attestation-data.js";
import type { AttestationData, Block } from "../../shared/ssz/types.js";
import { checkSigners, unknownParent } from "../../shared/transition/admission.js";
import { encodeState } from "../../shared/transition/post-state.js";
import { type BlockDraft, completeBlock, prepareBlock } from "../../shared/transition/trial.js";
import type { CallGate } from "../chain/call-gate.js";
import type { Origin } from "../chain/origin.js";
import type { PostStateOf } from "../chain/post-states.js";
import { describeState, type StoredState } from "../chain/reads/stored.js";
import type { CommittedChain } from "../chain/reads/view.js";
import type { ChainWriter } from "../chain/writes/writer.js";
import type { ForkChoice } from "../fork-choice/fork-choice.js";

/** What a block would come to, had it been imported. */
export interface TrialResult {
  /** The draft with its state root filled in: the block to sign. */
  readonly block: Block;
  /** Its `root` is the state root, and its `blockRoot` the message that the proposer signs. */
  readonly state: StoredState;
}

/** The calls of a `Database` that keep time and serve validators. */
export interface Duties {
  /** The slot by the clock, whether or not ticks have been run. */
  currentSlot(): number;
  /** The interval by the clock: five to a slot. */
  currentInterval(): number;
  /** Advances fork choice to `interval`, by default the clock's, and at most a slot beyond that. */
  tick(options?: { readonly interval?: number; readonly hasProposal?: boolean }): Promise<void>;
  /** What a validator attests to at `slot`. */
  attestationData(slot: number): Promise<AttestationData>;
  /** Ticks to the start of `slot`, accepts the pending votes, and returns the block to build on. */
  proposalHead(slot: number): Promise<BlockRef>;
  /** Runs the transition of an unsigned block and writes nothing. Throws the protocol's reason. */
  tryBlock(draft: BlockDraft): Promise<TrialResult>;
}

export interface DutyParts {
  readonly gate: CallGate;
  readonly clock: ChainClock;
  readonly origin: Origin;
  readonly forkChoice: ForkChoice;
  readonly committed: CommittedChain;
  readonly writer: ChainWriter;
  readonly postStateOf: PostStateOf;
}

const MAX_CALLS = 8192;

export function createDuties(parts: DutyParts): Duties {
  const { gate, clock, origin, forkChoice, committed, writer, postStateOf } = parts;
  const lane = gate.lane("duties", MAX_CALLS);

  /** A tick is stored and cannot be taken back, so one far ahead of the clock is refused. */
  async function tick(interval: number, hasProposal: boolean): Promise<void> {
    const latest = clock.interval() + INTERVALS_PER_SLOT;
    requireInteger("the interval, which may be a slot ahead of the clock,", interval, 0, latest);
    await writer.tick(interval, hasProposal);
  }

  async function attestationData(slot: number): Promise<AttestationData> {
    requireInteger("the slot", slot);
    const points = forkChoice.attestationPoints();
    await writer.last.committed;
    return attestationDataOf(slot, points);
  }

  async function proposalHead(slot: number): Promise<BlockRef> {
    requireInteger("the slot, which may be one ahead of the clock,", slot, 0, clock.slot() + 1);
    const ticked = Promise.all([
      writer.tick(firstIntervalOf(slot), true),
      writer.acceptPendingVotes(),
    ]);
    const head = refOf(forkChoice.head);
    await ticked;
    return head;
  }

  async function tryBlock(draft: BlockDraft): Promise<TrialResult> {
    const prepared = prepareBlock(draft);
    const parent = committed.latest.node(prepared.parentRoot);
    if (!parent) throw unknownParent(prepared.parentRoot);
    const { constants, validatorCount } = origin;
    checkSigners(prepared, validatorCount);
    const { header, diff, state, stateRoot } = completeBlock(
      constants,
      await postStateOf(parent),
      prepared,
    );
    const ssz = encodeState(constants, header, diff, state.history.toBytes());
    return {
      block: { ...draft, stateRoot: fromHex(stateRoot) },
      state: describeState(ssz, state.block, stateRoot),
    };
  }

  return {
    currentSlot: clock.slot,
    currentInterval: clock.interval,
    tick: ({ interval = clock.interval(), hasProposal = false } = {}) =>
      lane.write(() => tick(interval, hasProposal)),
    attestationData: (slot) => lane.call(() => attestationData(slot)),
    proposalHead: (slot) => lane.write(() => proposalHead(slot)),
    tryBlock: (draft) => lane.call(() => tryBlock(draft)),
  };
}
