import { SILENT_SLOTS } from "../../shared/constants.js";
import { present, requireInteger } from "../../shared/errors.js";
import type { Components } from "../chain/database-components.js";
import type { ChainReader } from "../chain/reads/committed-chain.js";

import { checkBlock } from "./check-block.js";
import { type ChainComparison, compareChains } from "./compare-chains.js";
import { explainSlot, type SlotExplanation } from "./explain-slot.js";
import type { RejectedBlock } from "./rejected-block-store.js";
import type { RejectionLog } from "./rejection-log.js";
import { reportValidators } from "./report-validators.js";
import type { ValidatorOptions, ValidatorReport } from "./validator-report.js";
import type { VoteTracker } from "./vote-tracker.js";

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

export interface DiagnosticsDeps
  extends Pick<
    Components,
    "calls" | "clock" | "chainInfo" | "committed" | "metrics" | "postStateOf"
  > {
  readonly voteTracker: VoteTracker;
  readonly rejections: RejectionLog;
}

const MAX_CALLS = 256;

export function createDiagnostics(deps: DiagnosticsDeps): Diagnostics {
  const { calls, clock, chainInfo, committed, voteTracker, rejections } = deps;
  const limit = calls.limit("diagnostic calls", MAX_CALLS);
  deps.metrics.gauge(
    "verity_recent_voters",
    `Validators with a vote in the last ${SILENT_SLOTS} slots by the clock`,
    () => voteTracker.countVotersSince(clock.slot() - SILENT_SLOTS + 1),
  );
  return {
    getValidators: (options = {}) =>
      limit.call(() =>
        voteTracker.read(async (seen, commit) => {
          const head = present(commit.node(commit.status.head.root), "the head");
          const headState = await deps.postStateOf(head);
          return reportValidators({ commit, headState, seen, currentSlot: clock.slot() }, options);
        }),
      ),
    checkBlock: (ssz, { source, client } = {}) =>
      limit.call(() =>
        checkBlock(deps, ssz).catch((error: unknown) => {
          rejections.add(ssz, error, { peer: source, client });
          throw error;
        }),
      ),
    listRejectedBlocks: () => limit.call(() => rejections.store.list()),
    getRejectedBlock: (id) => limit.call(() => rejections.store.read(id)),
    explainSlot: (slot) =>
      committed.read(async (commit) =>
        explainSlot(commit, requireInteger("the slot", slot), {
          currentSlot: clock.slot(),
          validatorCount: chainInfo.validatorCount,
        }),
      ),
    compareChain: (other) => compareChains(committed.reader, other),
  };
}
