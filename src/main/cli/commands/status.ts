import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import type { Database, SlotRange } from "../../../index.js";
import { describeScheme } from "../../../shared/chain-parameters.js";
import { formatRanges } from "../../../shared/display/names.js";
import { asAction, defineCommand } from "../define-command.js";
import { formatBlock, formatBytes, formatFields, type Report } from "../format-report.js";
import { type DatabaseFlags, withDatabaseFlags, withReader } from "../open-database.js";

const STAT_BLOCK_BYTES = 512;
const MAX_RUNS_SHOWN = 8;
const AWAITS_TICK = "  (moves at the next tick, not on import)";

/** As `du` counts it, with the logs and the module stores that the tables' estimates leave out. */
function diskInUse(datadir: string): number {
  // A running writer may delete a file meanwhile.
  const bytesOf = (path: string): number => {
    const entry = statSync(path, { throwIfNoEntry: false });
    if (!entry?.isDirectory()) return (entry?.blocks ?? 0) * STAT_BLOCK_BYTES;
    return readdirSync(path).reduce((sum, name) => sum + bytesOf(join(path, name)), 0);
  };
  return bytesOf(join(datadir, "chain")) + bytesOf(join(datadir, "modules"));
}

function formatRuns(runs: readonly SlotRange[]): string {
  const earlier = runs.length > MAX_RUNS_SHOWN ? `, of ${runs.length} runs` : "";
  return runs.length > 0 ? `slots ${formatRanges(runs.slice(-MAX_RUNS_SHOWN))}${earlier}` : "none";
}

export function statusJson(db: Database): object {
  const { safeTarget, ...status } = db.status();
  const { identity, genesisTime, validatorCount, scheme, slotMs, attestationCommitteeCount } = db;
  return {
    ...status,
    safeTarget: safeTarget.root,
    safeTargetSlot: safeTarget.slot,
    history: db.getHistory(),
    genesisTime,
    validatorCount,
    scheme: scheme.name,
    slotMs,
    attestationCommitteeCount,
    identity,
    warning: db.chainEndNotice(),
  };
}

async function status(db: Database, datadir: string): Promise<Report> {
  const { head, justified, finalized, safeTarget, anchor, checkpoint, keepProofs } = db.status();
  const { blocks, proofs, states, statesDue } = db.getHistory();
  const due = statesDue ? `; a writer is to compute ${formatRanges([statesDue])}` : "";
  const { chainFingerprint, schemaVersion, forkVersion } = db.identity;
  const tableSizes = await db.tableSizes();
  const diskBytes = diskInUse(datadir);
  const chain = formatFields({
    head: formatBlock(head),
    justified: formatBlock(justified),
    finalized: formatBlock(finalized),
    "safe target": formatBlock(safeTarget) + (safeTarget.slot < justified.slot ? AWAITS_TICK : ""),
    anchor: formatBlock(anchor),
    ...(checkpoint.slot > anchor.slot && { checkpoint: formatBlock(checkpoint) }),
    blocks: formatRuns(blocks),
    "with proofs": formatRuns(proofs),
    "with states": formatRuns(states) + due,
    "proofs kept": keepProofs === "all" ? keepProofs : `${keepProofs} slots`,
    "disk in use": formatBytes(diskBytes),
    chain: `${chainFingerprint}, ${db.validatorCount} validators`,
    parameters: `${describeScheme(db.scheme)}, slots of ${db.slotMs} ms, subnets: ${db.attestationCommitteeCount ?? 1}`,
    format: `schema ${schemaVersion}, fork ${forkVersion}`,
  });
  const sizes = Object.entries(tableSizes).map(([name, bytes]) => [name, formatBytes(bytes)]);
  const notice = db.chainEndNotice();
  return {
    json: { ...statusJson(db), diskBytes, tableSizes },
    text: `${chain}\n\n${formatFields(Object.fromEntries(sizes))}${notice ? `\n\nWarning: ${notice}.` : ""}`,
  };
}

export function addStatus(program: Command): void {
  const command = defineCommand(program, {
    usage: "status",
    summary: "show the head, the checkpoints, the slots held, the identity and the disk in use",
    example: "status --datadir ./data --json",
  });
  withDatabaseFlags(command).action(
    asAction((flags: DatabaseFlags) => withReader(flags, (db) => status(db, flags.datadir))),
  );
}
