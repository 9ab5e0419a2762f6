import type { BlockRef } from "../../../shared/bytes.js";
import { refOf } from "../../../shared/bytes.js";
import type { NetworkProblem } from "../record/listening-log.js";

/** The name of a cause. Those up to `JUST_STARTED` are about this node, and come first. */
export type CauseCode =
  | "BLOCK_REJECTED"
  | NetworkProblem["code"]
  | "BEFORE_GENESIS"
  | "CONNECTING"
  | "SYNCING"
  | "BLOCKS_LACKING"
  | "NOT_LISTENING"
  | "JUST_STARTED"
  | "ALL_SILENT"
  | "NO_VOTES_IN_BLOCKS"
  | "TOO_FEW_VOTES"
  | "VOTES_SKIPPED"
  | "TARGETS_SPLIT"
  | "TARGET_STUCK"
  | "TARGETS_SKIP_SLOTS"
  | "SOURCE_STUCK"
  | "VOTES_NOT_INCLUDED"
  | "NO_BLOCKS"
  | "PROPOSERS_MISSING"
  | "RECOVERING"
  | "SILENT"
  | "OTHER_BRANCH"
  | "BLOCKS_ALONE";

/** One finding of a diagnosis. */
export interface Cause {
  /** For programs. */
  readonly code: CauseCode;
  /** What the node has seen, in words. */
  readonly evidence: string;
  /** What to do about it. */
  readonly advice: string;
  /** The validators that it is about, ascending. */
  readonly validators: readonly number[];
  /** The blocks that it is about. */
  readonly blocks: readonly BlockRef[];
}

const COMPARE_CLIENTS = "Compare the software and the state of their nodes with yours.";

const ADVICE: Readonly<Record<CauseCode, string>> = {
  BLOCK_REJECTED:
    "Run verity-db transition on the saved block, and compare the result with its author's state.",
  NO_PEERS: "Check the bootnodes and their UDP ports, or add one with --bootnode.",
  ANOTHER_CHAIN: "Check --genesis and the bootnodes.",
  UNSUPPORTED_FORK: "Run peers of pq-devnet-5, which lean-quickstart has on its devnet5 branch.",
  FINALITY_CONFLICT: "If that lasts, start with a new --datadir and, if need be, --checkpoint-url.",
  CLOCK_OFF: "Check that NTP sets the clock, and that the genesis time is the network's.",
  CHECKPOINT_REQUIRED:
    "Restart with --checkpoint-url URL, which keeps all data, or import a peer's export.",
  STALLED: "Add other bootnodes.",
  BEFORE_GENESIS: "Wait. If the network has started, check --genesis and the clock.",
  CONNECTING: "Wait. If that lasts, check the bootnodes.",
  SYNCING: "Wait until it has caught up.",
  BLOCKS_LACKING: "Check this node's peers, and its rejected blocks.",
  NOT_LISTENING: "For the present, run verity-db follow on this datadir, with diagnostics on.",
  JUST_STARTED: "Wait a few slots.",
  ALL_SILENT: "Check the validators' nodes, and their links to this node's peers.",
  NO_VOTES_IN_BLOCKS: "Ask a node that listened whether the validators or the aggregators stopped.",
  TOO_FEW_VOTES: "Two thirds must vote for one target. Bring back the validators that do not.",
  VOTES_SKIPPED: `These votes justify nothing. ${COMPARE_CLIENTS}`,
  TARGETS_SPLIT: `Waiting will not help while they choose targets differently. ${COMPARE_CLIENTS}`,
  TARGET_STUCK: `Waiting will not help while their target stays. ${COMPARE_CLIENTS}`,
  TARGETS_SKIP_SLOTS:
    "Finality needs two justifiable slots in a row. Check how the validators choose their targets.",
  SOURCE_STUCK: "Check that the validators take the latest justified checkpoint as their source.",
  VOTES_NOT_INCLUDED: "Check the aggregators and the proposers.",
  NO_BLOCKS: "Check the proposers.",
  PROPOSERS_MISSING: "Bring back these proposers, although enough others vote.",
  RECOVERING: "Wait. After a stall, justifiable slots lie far apart, and two in a row are needed.",
  SILENT: "Check their nodes, and the links to them.",
  OTHER_BRANCH: "Look for rejected blocks, and compare the chains with verity-db diff.",
  BLOCKS_ALONE: "Keep in mind that a validator whose votes no block includes seems silent.",
};

export function cause(
  code: CauseCode,
  evidence: string,
  validators: readonly { readonly index: number }[] = [],
  blocks: readonly BlockRef[] = [],
): Cause {
  return {
    code,
    evidence,
    advice: ADVICE[code],
    validators: validators.map(({ index }) => index),
    blocks: blocks.map(refOf),
  };
}
