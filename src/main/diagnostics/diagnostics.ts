import type { ChainClock } from "../../shared/clock.js";
import { SILENT_SLOTS } from "../../shared/constants.js";
import { present, requireInteger } from "../../shared/errors.js";
import type { ChainConstants } from "../../shared/merkle/roots.js";
import { countValidators } from "../../shared/ssz/registry.js";
import { decodeBlock } from "../../shared/tasks/slab-block-layout.js";
import type { Logger, MetricRegistry } from "../../shared/telemetry.js";
import {
  checkAdmission,
  checkOrphan,
  runBlockChecks,
  unknownParent,
} from "../../shared/transition/block-checks.js";
import type { CallLimiter } from "../engine/call-limiter.js";
import type { ChainReader, CommittedChain } from "../engine/chain/reads/committed-chain.js";
import type { PostStates } from "../engine/chain/reads/state-cache.js";
import type { EventBus } from "../node/events.js";
import { type ChainComparison, compareChains } from "./compare-chains.js";
import { explainSlot, type SlotExplanation } from "./explain-slot.js";
import { filesInMemory, filesOnDisk } from "./rejected-block-files.js";
import { type RejectedBlock, RejectedBlockStore } from "./rejected-block-store.js";
import { RejectionLog } from "./rejection-log.js";
import { reportValidators } from "./report-validators.js";
import type { ValidatorOptions, ValidatorReport } from "./validator-report.js";
import { VoteTracker, type VoteTrackerDeps } from "./vote-tracker.js";

/** The calls of a `Database` that say why a chain is as it is. */
export interface Diagnostics {
  /** Each validator's latest vote and recent proposals, and why finality stands where it does. */
  getValidators(options?: ValidatorOptions): Promise<ValidatorReport>;
  /**
   * Throws why the SSZ of a `SignedBlock` from a peer is invalid, and then logs and saves it as
   * `receiveGossip` does. It imports nothing, and does not check the proof.
   */
  checkBlock(
    ssz: Uint8Array,
    sender?: { readonly source?: string; readonly client?: string },
  ): Promise<void>;
  /** The saved blocks from peers that were not valid, newest first: at most 64, and 32 MiB. */
  listRejectedBlocks(): Promise<RejectedBlock[]>;
  /** The bytes of one of those, as they came. */
  getRejectedBlock(id: string): Promise<Uint8Array | undefined>;
  /** Why a slot has no canonical block, or no state. It gives `undefined` for a slot that has both. */
  explainSlot(slot: number): Promise<SlotExplanation | undefined>;
  /** The last block that this database's canonical chain shares with another's. */
  compareChain(other: ChainReader): Promise<ChainComparison>;
}

export interface DiagnosticsDeps {
  /** Where it listens for votes and rejected blocks. */
  readonly events: EventBus;
  /** Without listening, it still answers from the chain and from what was saved earlier. */
  readonly listens: boolean;
  readonly calls: CallLimiter;
  readonly clock: ChainClock;
  readonly constants: ChainConstants;
  readonly committed: CommittedChain;
  readonly postStates: PostStates;
  readonly votes: VoteTrackerDeps;
  readonly datadir: string | undefined;
  readonly metrics: MetricRegistry;
  readonly logger: Logger;
}

const MAX_CALLS = 256;

/** Records what blocks do not hold, and returns the function that finishes saving it. */
function listen(
  { events, clock, metrics, logger }: DiagnosticsDeps,
  voteTracker: VoteTracker,
  store: RejectedBlockStore,
): () => Promise<unknown> {
  const rejections = new RejectionLog({ store, clock, metrics, logger });
  events.on("blockRejected", (rejection) => rejections.add(rejection));
  events.on("voteSeen", (vote) => voteTracker.addGossip(vote));
  metrics.gauge(
    "verity_recent_voters",
    `Validators with a vote in the last ${SILENT_SLOTS} slots by the clock`,
    () => voteTracker.countVotersSince(clock.slot() - SILENT_SLOTS + 1),
  );
  return () => Promise.all([voteTracker.save(), rejections.drain()]);
}

export function createDiagnostics(deps: DiagnosticsDeps): {
  readonly calls: Diagnostics;
  close(): Promise<unknown>;
} {
  const { events, clock, constants, committed, postStates, datadir } = deps;
  const validatorCount = countValidators(constants);
  const limit = deps.calls.limit("diagnostic calls", MAX_CALLS);
  const voteTracker = new VoteTracker(deps.votes);
  const store = new RejectedBlockStore(datadir ? filesOnDisk(datadir) : filesInMemory());
  const close = deps.listens ? listen(deps, voteTracker, store) : () => Promise.resolve();

  /** Throws what an import would, but does not check the proof, and stores nothing. */
  async function checkBlock(ssz: Uint8Array): Promise<void> {
    const block = decodeBlock(ssz);
    const node = committed.latest.nodeWithState(block.parentRoot);
    if (!node) {
      checkOrphan(block, validatorCount, clock.slot());
      throw unknownParent(block.parentRoot);
    }
    // As in an import, a block that fails these costs no rebuild and no transition.
    checkAdmission(block, node.slot, validatorCount, clock.slot());
    const parent = await postStates.load(node);
    const { fault } = runBlockChecks(block, { constants, parent, clockSlot: clock.slot() });
    if (fault) throw fault;
  }

  const calls: Diagnostics = {
    getValidators: (options = {}) =>
      limit.call(() =>
        voteTracker.read(async (seen, commit) => {
          const head = present(commit.node(commit.status.head.root), "the head");
          const headState = await postStates.load(head);
          return reportValidators({ commit, headState, seen, currentSlot: clock.slot() }, options);
        }),
      ),
    checkBlock: (ssz, { source, client } = {}) =>
      limit.call(() =>
        checkBlock(ssz).catch((error: unknown) => {
          events.emitIfRejected(ssz, error, { peer: source, client });
          throw error;
        }),
      ),
    listRejectedBlocks: () => limit.call(() => store.list()),
    getRejectedBlock: (id) => limit.call(() => store.read(id)),
    explainSlot: (slot) =>
      committed.read(async (commit) =>
        explainSlot(commit, requireInteger("the slot", slot), {
          currentSlot: clock.slot(),
          validatorCount,
        }),
      ),
    compareChain: (other) => compareChains(committed.reader, other),
  };
  return { calls, close };
}
