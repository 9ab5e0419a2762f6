import type { ValidatorActivity, ValidatorReport } from "../../index.js";
import { groupByNode, isolated } from "../../shared/display/names.js";
import type { GridRow } from "../../shared/display/overview.js";
import { pagesOf } from "../../shared/lists.js";

const MAX_VALIDATOR_ROWS = 64;
const MAX_NODE_ROWS = 256;

function rowOf(label: string, validators: readonly ValidatorActivity[]): GridRow {
  const votes = Array.from(validators[0]?.recentVotes ?? "", (): [number, number, number] => [
    0, 0, 0,
  ]);
  // Most validators of a row voted alike, so each pattern is read once.
  const patterns = new Map<string, number>();
  for (const { recentVotes } of validators)
    patterns.set(recentVotes, (patterns.get(recentVotes) ?? 0) + 1);
  for (const [pattern, count] of patterns) {
    votes.forEach((cell, at) => {
      const kind = "+x?".indexOf(pattern.charAt(at));
      if (kind >= 0) cell[kind as 0 | 1 | 2] += count;
    });
  }
  const having = (status: ValidatorActivity["status"]): number =>
    validators.filter((validator) => validator.status === status).length;
  return {
    label,
    size: validators.length,
    silent: having("silent"),
    otherBranch: having("other-branch"),
    votes,
  };
}

function labelOf({ index, node }: ValidatorActivity): string {
  return node === null ? `${index}` : `${isolated(node)} #${index}`;
}

/** A row for each validator if they are few, else for each node, and else for each run of indices. */
export function gridRowsOf({ validators }: ValidatorReport): GridRow[] {
  const nodes = [...groupByNode(validators)];
  if (validators.length <= MAX_VALIDATOR_ROWS)
    return nodes.flatMap(([, group]) => group.map((it) => rowOf(labelOf(it), [it])));
  if (nodes.length === 1 || nodes.length > MAX_NODE_ROWS) {
    const runs = pagesOf(validators, Math.ceil(validators.length / MAX_VALIDATOR_ROWS));
    return [...runs].map((run) => rowOf(`${run[0]?.index}-${run.at(-1)?.index}`, run));
  }
  const rows = nodes.map(([node, group]) =>
    rowOf(node === null ? "others" : isolated(node), group),
  );
  const hasTrouble = ({ silent, otherBranch }: GridRow): number => Number(silent + otherBranch > 0);
  // A long grid scrolls, and must not hide its trouble.
  return rows.sort((a, b) =>
    rows.length > MAX_VALIDATOR_ROWS ? hasTrouble(b) - hasTrouble(a) : 0,
  );
}
