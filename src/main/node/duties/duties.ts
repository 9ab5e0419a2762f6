import { type BlockRef, fromHex, refOf } from "../../../shared/bytes.js";
import { type ChainClock, firstIntervalOf } from "../../../shared/clock.js";
import { isRejection, requireInteger, VerityError, withDetails } from "../../../shared/errors.js";
import type { ChainConstants } from "../../../shared/merkle/roots.js";
import { attestationDataOf } from "../../../shared/ssz/attestation-data.js";
import type { AttestationData, Block } from "../../../shared/ssz/containers.js";
import type { Logger, MetricRegistry } from "../../../shared/telemetry.js";
import { checkSigners, unknownParent } from "../../../shared/transition/block-checks.js";
import {
  type BlockDraft,
  completeBlock,
  prepareBlock,
} from "../../../shared/transition/draft-block.js";
import { encodeState } from "../../../shared/transition/post-state.js";
import type { CallLimiter } from "../../engine/call-limiter.js";
import { describeState, type StoredState } from "../../engine/chain/reads/blocks-and-states.js";
import type { CommittedChain } from "../../engine/chain/reads/committed-chain.js";
import type { PostStates } from "../../engine/chain/reads/state-cache.js";
import type { ChainWriter } from "../../engine/chain/writes/chain-writer.js";
import type { ForkChoice } from "../../engine/fork-choice/fork-choice.js";
import { checkGossipVote } from "../../engine/fork-choice/validate-gossip-vote.js";
import type { VotePools } from "../../engine/fork-choice/vote-pools.js";
import type { EventBus } from "../events.js";
import type { SyncActivity } from "../sync/sync-activity.js";
import { type BlockProposal, propose } from "./build-block.js";
import { chainEndNotice, logChainEnd } from "./chain-end-notice.js";
import { ForkChoiceClock, startTicker } from "./fork-choice-clock.js";
import { createDutyMetrics } from "./metrics.js";
import { ShouldRunDuties } from "./should-run-duties.js";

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

export interface DutyDeps {
  readonly calls: CallLimiter;
  readonly clock: ChainClock;
  readonly constants: ChainConstants;
  readonly forkChoice: ForkChoice;
  readonly committed: CommittedChain;
  readonly postStates: PostStates;
  readonly pools: VotePools;
  readonly writer: ChainWriter;
  readonly syncActivity: SyncActivity;
  readonly readOnly: boolean;
  readonly metrics: MetricRegistry;
  readonly events: EventBus;
  readonly logger: Logger;
}

const MAX_CALLS = 8192;

export function createDuties(deps: DutyDeps): Duties {
  const { calls, clock, constants, forkChoice, committed, postStates, pools, writer } = deps;
  const { syncActivity, events, logger } = deps;
  const limit = calls.limit("duties", MAX_CALLS);
  const metrics = createDutyMetrics(deps.metrics);
  const time = new ForkChoiceClock(
    { clock, forkChoice, writer, events, logger },
    metrics.tickSeconds,
  );
  const rule = new ShouldRunDuties({ clock, forkChoice, syncActivity, events, logger });
  const endNotice = (): string | undefined => chainEndNotice(clock, forkChoice.head.slot);
  logChainEnd(endNotice, events, logger);

  const tick: Duties["tick"] = ({ interval = clock.interval(), hasProposal = false } = {}) =>
    limit.write(() => time.tick(interval, hasProposal));

  async function attestationData(slot: number): Promise<AttestationData> {
    requireInteger("the slot", slot);
    const stopTimer = metrics.attestationSeconds.startTimer();
    // A block may come a slot early, and no vote may name a head from after its own slot.
    const earlier = forkChoice.head.atOrBefore(slot);
    const head = earlier?.descendsFrom(forkChoice.finalized) ? earlier : forkChoice.head;
    const { justified } = head.checkpoints ?? (await postStates.load(head));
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
      const parent = await postStates.load(forkChoice.tree.require(root));
      const proposal = propose(constants, parent, slot, pools.aggregates("known"));
      stopTimer();
      metrics.built.inc();
      metrics.payloads.observe(proposal.aggregates.length);
      const votes = `${proposal.aggregates.length} attestations`;
      logger.info(`built block ${proposal.root} at slot ${slot}, with ${votes}`);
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
    checkSigners(prepared, forkChoice.validatorCount);
    const { header, diff, state, stateRoot } = completeBlock(
      constants,
      await postStates.load(parent),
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
    chainEndNotice: endNotice,
    tick,
    startTicker: () => {
      if (deps.readOnly) throw new VerityError("READ_ONLY", "the database is open read-only");
      return startTicker({ closing: calls.closing, clock, writer, logger }, tick);
    },
    shouldRunDuties: () => rule.answer(),
    buildBlock: (slot) => limit.write(() => buildBlock(slot)),
    attestationData: (slot) => limit.call(() => attestationData(slot)),
    proposalHead: (slot) => limit.write(() => proposalHead(slot)),
    tryBlock: (draft) => limit.call(() => tryBlock(draft)),
  };
}
