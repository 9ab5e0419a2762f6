import { runsOf } from "../../shared/format-runs.js";
import type { PlainVote, VoteCheckpoint } from "../../shared/plain-vote.js";
import { shortRoot } from "../../shared/short-root.js";
import { formatFields } from "./format-report.js";

const formatCheckpoint = ({ slot, root }: VoteCheckpoint): string =>
  `slot ${slot}  ${shortRoot(root)}`;

export function formatVote(
  { slot, source, target, head, voters }: PlainVote,
  result?: string,
): string {
  return formatFields({
    attestation: `slot ${slot}`,
    "  source": formatCheckpoint(source),
    "  target": formatCheckpoint(target),
    "  head": formatCheckpoint(head),
    "  voters": `${runsOf(voters).join(", ")} (${voters.length} in all)`,
    ...(result && { "  result": result }),
  });
}
