import type { ChainClock } from "../../shared/clock.js";
import { SILENT_SLOTS } from "../../shared/constants.js";
import { messageOf, requireInteger, VerityError } from "../../shared/errors.js";
import type { ChainConstants } from "../../shared/merkle/roots.js";
import { countValidators } from "../../shared/ssz/registry.js";
import { decodeBlock, MAX_BLOCK_BYTES } from "../../shared/tasks/slab-block-layout.js";
import type { Logger, MetricRegistry } from "../../shared/telemetry.js";
import {
  checkAdmission,
  checkOrphan,
  runBlockChecks,
  unknownParent,
} from "../../shared/transition/block-checks.js";
import type { CallLimiter } from "../engine/call-limiter.js";
import type { ChainReader, CommittedChain } from "../engine/chain/reads/committed-chain.js";
import type { PostStates, StateCache } from "../engine/chain/reads/state-cache.js";
import type { ForkChoice } from "../engine/fork-choice/fork-choice.js";
import type { EventBus } from "../node/events.js";
import type { ChainAtSlot } from "./chain-at-slot.js";
import { chainInPast, chainNow } from "./chain-at-slot.js";
import { type ChainComparison, compareChains } from "./compare-chains.js";
import { explainSlot, type SlotExplanation } from "./explain-slot.js";
import { folderOf } from "./folder.js";
import type { IncidentList, IncidentOptions } from "./incidents/incident.js";
import { IncidentLister } from "./incidents/incident-lister.js";
import type { RecordDeps } from "./record/diagnostic-record.js";
import { DiagnosticRecord } from "./record/diagnostic-record.js";
import type { NetworkReport } from "./record/listening-log.js";
import { type RejectedBlock, RejectedBlockStore } from "./rejected/rejected-block-store.js";
import { RejectionLog } from "./rejected/rejection-log.js";
import type { TreeOutline } from "./report/outline-tree.js";
import { outlineTree } from "./report/outline-tree.js";
import { reportValidators } from "./report/report-validators.js";
import type { ValidatorOptions, ValidatorReport } from "./report/validator-report.js";
import type { SeenVotes } from "./votes/seen-votes.js";
import { VoteTracker } from "./votes/vote-tracker.js";

/** The calls of a `Database` that say why a chain is as it is. */
export interface Diagnostics {
  /** Each validator's latest vote and recent proposals, and why finality stands where it does. */
  getValidators(options?: ValidatorOptions): Promise<ValidatorReport>;
  /** Stalls, reorgs, and validators that signed twice for one slot. */
  getIncidents(options?: IncidentOptions): Promise<IncidentList>;
  /** A few hundred blocks at most that show the shape of the tree, now or as of the slot `at`. */
  getTreeOutline(options?: { readonly at?: number | undefined }): Promise<TreeOutline>;
  /**
   * Tells the diagnosis whether this node hears the network. `startNetwork` does so; a network of your
   * own should, at least once in each slot.
   */
  reportNetwork(report: NetworkReport): void;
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
  /** Where it listens for votes, blocks and reorgs. */
  readonly events: EventBus;
  /** Without listening, it still answers from the chain and from what was saved earlier. */
  readonly listens: boolean;
  readonly calls: CallLimiter;
  readonly clock: ChainClock;
  readonly constants: ChainConstants;
  readonly committed: CommittedChain;
  readonly postStates: PostStates;
  readonly states: StateCache;
  readonly forkChoice: ForkChoice;
  /** Settles once every change that fork choice has seen is committed. */
  lastCommit(): Promise<void>;
  readonly record: Pick<RecordDeps, "chainFingerprint" | "readOnly" | "maxBytes" | "verifies">;
  readonly datadir: string | undefined;
  readonly metrics: MetricRegistry;
  readonly logger: Logger;
}

const MAX_CALLS = 256;

/** Records what blocks do not hold, and returns the function that finishes saving it. */
function listen(
  { events, clock, metrics, logger }: DiagnosticsDeps,
  record: DiagnosticRecord,
  voteTracker: VoteTracker,
  store: RejectedBlockStore,
): () => Promise<unknown> {
  const rejections = new RejectionLog({ store, clock, metrics, logger });
  events.on("blockRejected", (rejection) => rejections.add(rejection));
  events.on("voteSeen", (vote) => record.addGossipVote(vote));
  events.on("blockAdded", (block) => record.addBlock(block));
  events.on("reorg", (reorg) => record.addReorg(reorg));
  metrics.gauge(
    "verity_recent_voters",
    `Validators with a vote in the last ${SILENT_SLOTS} slots by the clock`,
    () => voteTracker.countVotersSince(clock.slot() - SILENT_SLOTS + 1),
  );
  return () => Promise.all([record.close(), rejections.drain()]);
}

export function createDiagnostics(deps: DiagnosticsDeps): {
  readonly calls: Diagnostics;
  close(): Promise<unknown>;
} {
  const { events, clock, constants, committed, postStates, states, datadir } = deps;
  const { forkChoice, lastCommit, listens, logger } = deps;
  const validatorCount = countValidators(constants);
  const limit = deps.calls.limit("diagnostic calls", MAX_CALLS);
  const record = new DiagnosticRecord({
    ...deps.record,
    datadir,
    validatorCount,
    clock,
    listens,
    logger,
  });
  const voteTracker = new VoteTracker({ forkChoice, committed, lastCommit, record });
  const incidents = new IncidentLister(record);
  const store = new RejectedBlockStore(folderOf(datadir, "rejected", MAX_BLOCK_BYTES));
  const close = listens ? listen(deps, record, voteTracker, store) : () => Promise.resolve();

  /** Gives `use` the chain and its votes, now or as of a past slot. */
  function asOf<T>(
    at: number | undefined,
    use: (chain: ChainAtSlot, seen: SeenVotes) => T | Promise<T>,
  ): Promise<T> {
    return limit.call(() =>
      voteTracker.read(async (commit) => {
        const currentSlot = clock.slot();
        if (at === undefined)
          return use(await chainNow(commit, currentSlot, postStates), record.seen);
        const hasBegun = requireInteger("the slot", at) <= currentSlot;
        const chain = hasBegun ? await chainInPast(commit, at, states) : undefined;
        if (chain) return use(chain, await voteTracker.votesAt(chain));
        const reason = explainSlot(commit, at, { currentSlot, validatorCount })?.message;
        throw new VerityError(
          "NOT_FOUND",
          `there is no report as of slot ${at}: ${reason ?? "it is still to come"}`,
        );
      }),
    );
  }

  /** The rest of a diagnosis holds without them, and `listRejectedBlocks` gives the error. */
  const listRejected = (): Promise<RejectedBlock[]> =>
    store.list().catch((error: unknown) => {
      logger.debug(`the diagnosis lacks the rejected blocks: ${messageOf(error)}`);
      return [];
    });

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
      asOf(options.at, (chain, seen) =>
        reportValidators(
          { chain, seen, clock, listening: record.listening, listRejected },
          options,
        ),
      ),
    getIncidents: (options = {}) =>
      limit.call(() => voteTracker.read((commit) => incidents.list(commit, clock.slot(), options))),
    getTreeOutline: ({ at } = {}) => asOf(at, outlineTree),
    reportNetwork: (report) => record.reportNetwork(report),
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
