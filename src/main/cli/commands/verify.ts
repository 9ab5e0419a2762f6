import type { Command } from "commander";
import { asAction, defineCommand, wholeNumber } from "../define-command.js";
import { formatCount, type Report } from "../format-report.js";
import {
  type DatabaseFlags,
  WITHOUT_CACHE,
  withDatabaseFlags,
  withReader,
} from "../open-database.js";
import { withProgressBar } from "../progress-bar.js";
import { tuneForShortRun } from "../short-run.js";

interface VerifyFlags extends DatabaseFlags {
  readonly verifier: string;
  readonly workers?: number;
}

async function verify(flags: VerifyFlags): Promise<Report> {
  const { verifier, workers } = flags;
  tuneForShortRun(verifier);
  const result = await withProgressBar((options) =>
    withReader(flags, (db) => db.verify({ ...options, skipOpenChecks: true }), {
      ...WITHOUT_CACHE,
      verifier,
      workers,
    }),
  );
  const rows = Object.values(result.rows).reduce((sum, count) => sum + count, 0);
  const proofs = result.proofsVerified
    ? "Every proof verifies."
    : "No verifier: proofs were read, but not verified.";
  const count = result.modules.length;
  const stores = count > 0 ? `, nor in ${count} module store${count > 1 ? "s" : ""}` : "";
  return {
    json: { ok: true, ...result },
    text: `No faults in ${formatCount(result.blocks)} blocks and ${formatCount(rows)} rows${stores}. ${proofs}`,
  };
}

export function addVerify(program: Command): void {
  const command = defineCommand(program, {
    usage: "verify",
    summary: "check every row, root, link and module store; a fault is exit status 3",
    example: "verify --datadir ./data",
  });
  withDatabaseFlags(command)
    .option("--verifier <MODULE>", "also check proofs with this module's verify function", "none")
    .option("--workers <N>", "worker threads; 0 runs everything on one thread", wholeNumber)
    .action(asAction(verify));
}
