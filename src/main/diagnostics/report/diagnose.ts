import { SILENT_SLOTS } from "../../../shared/constants.js";
import {
  counted,
  formatSlots,
  inReadingOrder,
  listValidators,
} from "../../../shared/display/names.js";
import type { Cause } from "./causes.js";
import { cause } from "./causes.js";
import { isStalled, notListened } from "./coverage.js";
import { stallCauses } from "./finality-causes.js";
import type { Findings } from "./findings.js";
import { having } from "./findings.js";
import type { NodeSources } from "./node-causes.js";
import { isStale, limitOfKnowledge, nodeProblems } from "./node-causes.js";
import type { ValidatorReport } from "./validator-report.js";

type Diagnosis = Pick<ValidatorReport, "diagnosis" | "verdict" | "finality" | "causes">;

function describeFinality(findings: Findings, slot: number, stalled: boolean): string {
  const { finalized, isPast } = findings.chain;
  const lag = counted(Math.max(0, slot - finalized.slot), "slot");
  if (!isPast && !isStale(findings))
    return `Finality ${stalled ? "has stalled" : "is current"}: finalized ${finalized.slot}, ${lag} ago.`;
  return `Finality ${stalled ? "has stalled" : "was current"} as of slot ${slot}: finalized ${finalized.slot}, ${lag} earlier.`;
}

function silentCauses(findings: Findings): Cause[] {
  const { coverage, validators } = findings;
  const silent = having(findings, "silent");
  if (silent.length === 0) return [];
  const slots = silent.map(({ lastVoteSlot }) => lastVoteSlot ?? Number.NEGATIVE_INFINITY);
  const last = Math.max(...slots);
  const spread = last - Math.min(...slots) >= SILENT_SLOTS ? " or earlier" : "";
  const since = last < 0 ? ", with no vote seen" : ` since slot ${last}${spread}`;
  const unheard = notListened(coverage.listened, {
    fromSlot: last + 1,
    toSlot: coverage.toSlot - 1,
  });
  const [downtime] = coverage.hasListened && last >= 0 ? unheard.slice(-1) : [];
  const doubt = downtime ? ` This node did not listen in ${formatSlots([downtime])}.` : "";
  if (silent.length === validators.length)
    return [cause("ALL_SILENT", `All validators are silent${since}.${doubt}`, silent)];
  return [cause("SILENT", `Silent${since}: ${listValidators(silent)}.${doubt}`, silent)];
}

function blocksAlone({ chain, coverage }: Findings, { listening }: NodeSources): Cause {
  const message = listening.periodAt(coverage.toSlot)?.message;
  const reason = chain.isPast && message ? ` (${message})` : "";
  const evidence = `This rests on blocks alone, as this node has no record of listening to those slots${reason}.`;
  return cause("BLOCKS_ALONE", evidence);
}

function networkCauses(findings: Findings, stalled: boolean): Cause[] {
  const silent = silentCauses(findings);
  if (silent[0]?.code === "ALL_SILENT") return silent;
  const causes = [...(stalled ? stallCauses(findings) : []), ...silent];
  const elsewhere = having(findings, "other-branch");
  if (elsewhere.length > 0)
    causes.push(
      cause("OTHER_BRANCH", `On another branch: ${listValidators(elsewhere)}.`, elsewhere),
    );
  return causes;
}

function joined(
  verdict: Diagnosis["verdict"],
  finality: string | null,
  causes: Cause[],
): Diagnosis {
  const evidence = causes.map((it) => it.evidence);
  const diagnosis = inReadingOrder(verdict, finality, evidence).join(" ");
  return { diagnosis, verdict, finality, causes };
}

/** Asks whether this node is the cause, then whether it has seen enough, and only then judges the others. */
export async function diagnose(findings: Findings, sources: NodeSources): Promise<Diagnosis> {
  const { chain, coverage } = findings;
  const problems = await nodeProblems(findings, sources);
  const limit = limitOfKnowledge(findings, sources);
  const limits = limit ? [limit] : [];
  const slot = isStale(findings) ? coverage.toSlot : chain.slot;
  const stalled = isStalled(chain.finalized.slot, slot);
  const finality = describeFinality(findings, slot, stalled);

  // That finality is current shows in the chain itself, but a stall may be this node's alone.
  const isCurrent = !stalled && !isStale(findings) && limit?.code !== "BEFORE_GENESIS";
  if (problems.length > 0)
    return joined("node-problem", isCurrent ? finality : null, [...problems, ...limits]);
  const isFromEarlier =
    limit?.code === "NOT_LISTENING" && (stalled || coverage.judgedSlot !== undefined);
  if (limit && !isFromEarlier)
    return isCurrent ? joined("finalizing", finality, limits) : joined("unknown", null, limits);

  const causes = [...limits, ...networkCauses(findings, stalled)];
  if (!coverage.hasListened) causes.push(blocksAlone(findings, sources));
  return joined(stalled ? "stalled" : isCurrent ? "finalizing" : "unknown", finality, causes);
}
