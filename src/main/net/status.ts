import type { Database, SyncProgress } from "../../index.js";
import type { CatchUp } from "./catch-up.js";
import type { Source } from "./peer-book.js";

/** Why a node cannot get on. It keeps trying. */
export interface NetworkProblem {
  /** For programs. */
  readonly code:
    | "NO_PEERS"
    | "ANOTHER_CHAIN"
    | "FINALITY_CONFLICT"
    | "CHECKPOINT_REQUIRED"
    | "STALLED";
  /** For people. */
  readonly message: string;
}

/** Where a node stands in the network. */
export interface NetworkStatus {
  /** Those connected, believed or not. */
  readonly peers: number;
  /** Of the range sync or the backfill, while one runs. */
  readonly progress: SyncProgress | undefined;
  /** What holds the node up, if anything does. */
  readonly problem: NetworkProblem | undefined;
}

/** All that the status is worked out from. */
export interface Situation {
  readonly db: Pick<Database, "verifies" | "status" | "currentSlot">;
  readonly sources: readonly Source[];
  readonly hasBootnodes: boolean;
  /** Why the last listed peer was lost, or could not be reached. */
  readonly lastLoss: string | undefined;
  readonly lastSync: CatchUp["last"];
}

/** A block is on its way for part of each slot, and a Status is up to a slot old. */
const SYNCED_WITHIN_SLOTS = 2;

function isAhead({ db }: Situation, slot: number): boolean {
  return slot > db.status().head.slot + SYNCED_WITHIN_SLOTS;
}

export function syncStatusOf(situation: Situation): "idle" | "syncing" | "synced" {
  const heads = situation.sources.flatMap(({ status, conflict }) =>
    status && !conflict ? [status.head.slot] : [],
  );
  if (heads.length === 0) return "idle";
  // No claim reaches past the clock.
  const target = Math.min(Math.max(...heads), situation.db.currentSlot());
  return isAhead(situation, target) ? "syncing" : "synced";
}

function whyNoPeers({ db, sources, hasBootnodes, lastLoss }: Situation): string | undefined {
  const [mute] = sources;
  if (mute)
    return `no peer reachable: ${mute.id} is connected, but tells no Status: ${mute.silence}`;
  if (hasBootnodes) return lastLoss && `no peer reachable: ${lastLoss}`;
  return db.verifies
    ? "no peer yet: with no bootnode, this node waits to be dialled"
    : "no peer to follow: with neither a bootnode nor a verifier, this node only serves";
}

const anotherChain = (evidence: string): NetworkProblem => ({
  code: "ANOTHER_CHAIN",
  message: `the peers are on another chain: ${evidence}`,
});

export function problemOf(situation: Situation): NetworkProblem | undefined {
  const { db, lastSync } = situation;
  const sources = situation.sources.filter(({ silence }) => silence === undefined);
  const [first] = sources;
  if (!first) {
    const message = whyNoPeers(situation);
    return message === undefined ? undefined : { code: "NO_PEERS", message };
  }
  const { anchor, finalized } = db.status();
  // A peer that parts from this chain at its anchor is on another one, which a new datadir would not mend.
  const lacksFinalized = ({ status, conflict, finalityConflict }: Source): boolean =>
    conflict
      ? status?.finalized.slot !== anchor.slot
      : finalityConflict?.finalized === finalized.root;
  if (sources.every(lacksFinalized)) {
    const message = `no peer has this node's finalized block, ${finalized.root} at slot ${finalized.slot}, on its chain`;
    return { code: "FINALITY_CONFLICT", message };
  }
  if (sources.every(({ conflict }) => conflict))
    return anotherChain(`${first.id} ${first.conflict}`);
  const latest = db.currentSlot() + SYNCED_WITHIN_SLOTS;
  if (sources.every(({ status }) => status && status.head.slot > latest))
    return anotherChain(`${first.id} has a head in the future, unless this clock is wrong`);
  if (syncStatusOf(situation) !== "syncing") return undefined;
  if (lastSync?.outcome === "checkpoint-required") {
    const message = `a checkpoint is needed: no peer serves the blocks after slot ${db.status().head.slot}`;
    return { code: "CHECKPOINT_REQUIRED", message };
  }
  const fault = lastSync?.outcome === "stalled" ? lastSync.faults.at(-1) : undefined;
  if (!fault) return undefined;
  return fault.code === "UNKNOWN_PARENT_BLOCK"
    ? anotherChain(`the blocks of ${fault.peer} do not build on this node's`)
    : { code: "STALLED", message: `sync is stalled: ${fault.peer}: ${fault.message}` };
}
