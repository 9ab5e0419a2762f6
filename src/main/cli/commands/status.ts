import type { Command } from "commander";
import type { Database } from "../../../index.js";
import { type DatabaseFlags, reading, withDatabaseFlags } from "../database.js";
import { defineCommand, reporting } from "../define.js";
import { formatBlock, formatBytes, formatFields, type Report } from "../output.js";

const AWAITS_TICK = "  (moves at the next tick, not on import)";

export function statusJson(db: Database): object {
  const { safeTarget, ...status } = db.status();
  const { identity, genesisTime, validatorCount } = db;
  return {
    ...status,
    safeTarget: safeTarget.root,
    safeTargetSlot: safeTarget.slot,
    genesisTime,
    validatorCount,
    identity,
  };
}

async function status(db: Database): Promise<Report> {
  const { head, justified, finalized, safeTarget, anchor, servedFromSlot } = db.status();
  const { chainFingerprint, schemaVersion, forkVersion } = db.identity;
  const tableSizes = await db.tableSizes();
  const chain = formatFields({
    head: formatBlock(head),
    justified: formatBlock(justified),
    finalized: formatBlock(finalized),
    "safe target": formatBlock(safeTarget) + (safeTarget.slot < justified.slot ? AWAITS_TICK : ""),
    anchor: formatBlock(anchor),
    "proofs from": `slot ${servedFromSlot}`,
    chain: `${chainFingerprint}, ${db.validatorCount} validators`,
    format: `schema ${schemaVersion}, fork ${forkVersion}`,
  });
  const sizes = Object.entries(tableSizes).map(([name, bytes]) => [name, formatBytes(bytes)]);
  return {
    json: { ...statusJson(db), tableSizes },
    text: `${chain}\n\n${formatFields(Object.fromEntries(sizes))}`,
  };
}

export function addStatus(program: Command): void {
  const command = defineCommand(program, {
    usage: "status",
    summary: "show the head, the checkpoints, the identity and the table sizes",
    example: "status --datadir ./data --json",
  });
  withDatabaseFlags(command).action(reporting((flags: DatabaseFlags) => reading(flags, status)));
}
