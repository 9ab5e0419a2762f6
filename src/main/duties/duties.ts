import { type BlockRef, fromHex, refOf } from "../../shared/bytes.js";
import { firstIntervalOf } from "../../shared/clock.js";
import { isRejection, requireInteger, VerityError, withDetails } from "../../shared/errors.js";
import { attestationDataOf } from "../../shared/ssz/attestation-data.js";
import type { AttestationData, Block } from "../../shared/ssz/containers.js";
import {
  type BlockDraft,
  completeBlock,
  prepareBlock,
} from "../../shared/transition/draft-block.js";
import { encodeState } from "../../shared/transition/post-state.js";
import { checkSigners, unknownParent } from "../../shared/transition/pre-transition-checks.js";
import type { Components } from "../chain/database-components.js";
import { describeState, type StoredState } from "../chain/reads/blocks-and-states.js";
import { checkGossipVote } from "../fork-choice/validate-gossip-vote.js";
import { type BlockProposal, propose } from "./build-block.js";
import { chainEndNotice, logChainEnd } from "./chain-end-notice.js";
import { ForkChoiceClock, type TimeDeps } from "./fork-choice-clock.js";
import { createDutyMetrics } from "./metrics.js";
import { type ShouldRunDeps, ShouldRunDuties } from "./should-run-duties.js";
import { startTicker, type TickerDeps } from "./ticker.js";

/** The result that a block would have if it were imported. */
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
  /** The time by the clock. It is negative before genesis. */
  millisecondsSinceGenesis(): number;
  /** From a day before slot 2^18, the last that this fork allows: a sentence for the operator. */
  chainEndNotice(): string | undefined;
  /** Advances fork choice to `interval`, by default the clock's, and at most a slot beyond that. */
  tick(options?: { readonly interval?: number; readonly hasProposal?: boolean }): Promise<void>;
  /**
   * Ticks now and as each interval begins, and returns the function that stops it. Closing stops it
   * too; until then it keeps the process alive.
   */
  startTicker(): () => void;
  /**
   * Whether to propose and attest now. It turns false when the head lags the clock by more than 4
   * slots, and true at 2 or fewer, or when every stored block lags by more than 8 and no sync is
   * bringing newer ones. It is always false while `getPeerAhead` finds a peer.
   */
  shouldRunDuties(): boolean;
  /**
   * What a validator attests to at `slot`. Where gossip would refuse any vote, as for a slot before
   * the finalized block, this throws that reason.
   */
  attestationData(slot: number): Promise<AttestationData>;
  /** Does as `proposalHead`, and builds the block of `slot` on it from the known aggregates. */
  buildBlock(slot: number): Promise<BlockProposal>;
  /** Ticks to the start of `slot`, accepts the pending votes, and returns the block to build on. */
  proposalHead(slot: number): Promise<BlockRef>;
  /** Runs the transition of an unsigned block and writes nothing. Throws the protocol's reason. */
  tryBlock(draft: BlockDraft): Promise<TrialResult>;
}

export interface DutyDeps
  extends TimeDeps,
    TickerDeps,
    ShouldRunDeps,
    Pick<Components, "chainInfo" | "committed" | "pools" | "metrics" | "postStateOf"> {
  readonly readOnly: boolean;
}

const MAX_CALLS = 8192;

export function createDuties(deps: DutyDeps): Duties {
  const { calls, clock, chainInfo, forkChoice, committed, writer, pools, postStateOf } = deps;
  const limit = calls.limit("duties", MAX_CALLS);
  const metrics = createDutyMetrics(deps.metrics);
  const time = new ForkChoiceClock(deps, metrics.tickSeconds);
  const rule = new ShouldRunDuties(deps);
  logChainEnd(deps);

  const tick: Duties["tick"] = ({ interval = clock.interval(), hasProposal = false } = {}) =>
    limit.write(() => time.tick(interval, hasProposal));

  async function attestationData(slot: number): Promise<AttestationData> {
    requireInteger("the slot", slot);
    const stopTimer = metrics.attestationSeconds.startTimer();
    // A block may come a slot early, and no vote may name a head from after its own slot.
    const earlier = forkChoice.head.atOrBefore(slot);
    const head = earlier?.descendsFrom(forkChoice.finalized) ? earlier : forkChoice.head;
    const { justified } = head.checkpoints ?? (await postStateOf(head));
    const data = attestationDataOf(slot, forkChoice.attestationPoints(head, justified));
    // A vote may be prepared ahead of its slot, so it is judged as of that slot.
    checkGossipVote(forkChoice, data, Math.max(clock.interval(), firstIntervalOf(slot)));
    await writer.last.committed;
    stopTimer();
    return data;
  }

  async function proposalHead(slot: number): Promise<BlockRef> {
    requireInteger("the slot, which may be one ahead of the clock,", slot, 0, clock.slot() + 1);
    const ticked = Promise.all([
      time.advance(firstIntervalOf(slot), true),
      writer.acceptPendingVotes(),
    ]);
    const head = refOf(forkChoice.head);
    await ticked;
    return head;
  }

  async function buildBlock(slot: number): Promise<BlockProposal> {
    const stopTimer = metrics.buildSeconds.startTimer();
    try {
      const { root } = await proposalHead(slot);
      const parent = await postStateOf(forkChoice.tree.require(root));
      const proposal = propose(chainInfo.constants, parent, slot, pools.aggregates("known"));
      stopTimer();
      metrics.built.inc();
      metrics.payloads.observe(proposal.aggregates.length);
      const votes = `${proposal.aggregates.length} attestations`;
      deps.logger.info(`built block ${proposal.root} at slot ${slot}, with ${votes}`);
      return proposal;
    } catch (error) {
      metrics.failedBuilds.inc();
      throw isRejection(error) ? withDetails(error, { slot }) : error;
    }
  }

  async function tryBlock(draft: BlockDraft): Promise<TrialResult> {
    const prepared = prepareBlock(draft);
    const parent = committed.latest.node(prepared.parentRoot);
    if (!parent) throw unknownParent(prepared.parentRoot);
    const { constants, validatorCount } = chainInfo;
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
    millisecondsSinceGenesis: clock.elapsedMs,
    chainEndNotice: () => chainEndNotice(deps),
    tick,
    startTicker: () => {
      if (deps.readOnly) throw new VerityError("READ_ONLY", "the database is open read-only");
      return startTicker(deps, tick);
    },
    shouldRunDuties: () => rule.answer(),
    buildBlock: (slot) => limit.write(() => buildBlock(slot)),
    attestationData: (slot) => limit.call(() => attestationData(slot)),
    proposalHead: (slot) => limit.write(() => proposalHead(slot)),
    tryBlock: (draft) => limit.call(() => tryBlock(draft)),
  };
}
