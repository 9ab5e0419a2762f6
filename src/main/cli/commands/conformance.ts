import type { Command } from "commander";
import type { ConformanceReport, Counts } from "../../testing/conformance/report.js";
import { asAction, defineCommand } from "../define-command.js";
import { CommandError, formatFields, type Report } from "../format-report.js";
import { print } from "../standard-output.js";

const formatCounts = ({ passed, failed, skipped }: Counts): string =>
  `${passed} passed, ${failed} failed, ${skipped} skipped`;

function describe(report: ConformanceReport): string {
  const byFormat = Object.entries(report.formats).map(([name, of]) => [name, formatCounts(of)]);
  return [
    formatFields(Object.fromEntries(byFormat)),
    report.skips
      .map(({ format, count, reason }) => `skipped ${count} ${format}: ${reason}`)
      .join("\n"),
    report.failures.map(({ id, reason }) => `FAILED ${id}\n  ${reason}`).join("\n"),
    formatCounts(report),
  ]
    .filter((section) => section !== "")
    .join("\n\n");
}

async function conformance(tarball: string, { json }: { json?: boolean }): Promise<Report> {
  // Loaded here, so that the other commands do not pay for its schemas and for tar.
  const { runConformance } = await import("../../testing/conformance/run-vectors.js");
  const report = await runConformance(tarball);
  const text = describe(report);
  if (report.failed === 0) return { json: report, text };
  if (!json) print(`${text}\n`);
  throw new CommandError("CONFORMANCE_FAILED", formatCounts(report), {}, report);
}

export function addConformance(program: Command): void {
  defineCommand(program, {
    usage: "conformance <TARBALL>",
    summary: "run leanSpec's test vectors through the engine",
    example: "conformance fixtures-prod-scheme.tar.gz",
  }).action(asAction(conformance));
}
