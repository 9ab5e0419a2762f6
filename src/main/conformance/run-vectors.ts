import { ZodError } from "zod";
import { MIB } from "../../shared/constants.js";
import { messageOf, VerityError } from "../../shared/errors.js";
import type { VectorCheck } from "./assertions.js";
import { checkApiEndpoint } from "./formats/api-endpoint.js";
import { checkForkChoice } from "./formats/fork-choice.js";
import { checkJustifiability } from "./formats/justifiability.js";
import { checkNetworkingCodec } from "./formats/networking.js";
import { checkSlotClock } from "./formats/slot-clock.js";
import { checkSsz } from "./formats/ssz.js";
import { checkStateTransition } from "./formats/state-transition.js";
import { checkSync } from "./formats/sync.js";
import { type ConformanceReport, type Outcome, ReportBuilder } from "./report.js";
import { MAX_ENTRY_BYTES, readTarball, type TarballEntry } from "./tarball.js";
import { formatOf, isVectorFile, parseVectorFile } from "./vector-file.js";

const CHECKS = new Map<string, VectorCheck>([
  ["api_endpoint_test", checkApiEndpoint],
  ["fork_choice_test", checkForkChoice],
  ["justifiability_test", checkJustifiability],
  ["networking_codec_test", checkNetworkingCodec],
  ["slot_clock_test", checkSlotClock],
  ["ssz_test", checkSsz],
  ["state_transition_test", checkStateTransition],
  ["sync_test", checkSync],
]);

const UNKNOWN_FORMAT = "unknown";

function failureOf(error: unknown): Outcome {
  const issue = error instanceof ZodError ? error.issues[0] : undefined;
  if (!issue) return { failed: messageOf(error) };
  return { failed: `malformed vector: ${[issue.path.join("."), issue.message].join(" ").trim()}` };
}

/** Whatever goes wrong in a vector is that vector's failure alone. */
export async function runVector(vector: unknown): Promise<{ format: string; outcome: Outcome }> {
  let format = UNKNOWN_FORMAT;
  try {
    format = formatOf(vector);
    const check = CHECKS.get(format);
    if (!check)
      return { format, outcome: { skipped: "the format tests nothing that the engine does" } };
    return { format, outcome: await check(vector) };
  } catch (error) {
    return { format, outcome: failureOf(error) };
  }
}

async function runFile({ path, bytes }: TarballEntry, report: ReportBuilder): Promise<void> {
  let vectors: [string, unknown][];
  try {
    if (!bytes) throw new Error(`the file is larger than ${MAX_ENTRY_BYTES / MIB} MiB`);
    vectors = parseVectorFile(bytes);
  } catch (error) {
    report.add({ format: UNKNOWN_FORMAT, file: path, id: path }, failureOf(error));
    return;
  }
  for (const [id, vector] of vectors) {
    const { format, outcome } = await runVector(vector);
    report.add({ format, file: path, id }, outcome);
  }
}

/** Runs every vector of a leanSpec fixture tarball, a file at a time. */
export async function runConformance(tarball: string): Promise<ConformanceReport> {
  const builder = new ReportBuilder();
  for await (const entry of readTarball(tarball, isVectorFile)) await runFile(entry, builder);
  const report = builder.report();
  if (report.passed + report.failed + report.skipped > 0) return report;
  throw new VerityError("NOT_FOUND", `${tarball} holds no vectors under fixtures/consensus/`);
}
