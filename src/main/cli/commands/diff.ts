import { statSync } from "node:fs";
import type { Command } from "commander";
import { type BlockRef, type ChainSide, diffStates } from "../../../index.js";
import { readUint64 } from "../../../shared/bytes.js";
import { VerityError } from "../../../shared/errors.js";
import { splitState } from "../../../shared/ssz/state-bytes.js";
import { asAction, defineCommand, wholeNumber } from "../define-command.js";
import {
  CommandError,
  formatBlock,
  formatCount,
  formatFields,
  type Report,
} from "../format-report.js";
import { type DatabaseFlags, withOptionalDatabaseFlags, withReader } from "../open-database.js";
import { isUrl, readStateInput } from "../ssz-inputs.js";

interface DiffFlags extends Partial<DatabaseFlags> {
  readonly limit?: number;
}

async function diffOfStates(a: string, b: string, flags: DiffFlags): Promise<Report> {
  const states = [await readStateInput(a, flags), await readStateInput(b, flags)] as const;
  const comparison = diffStates(...states, flags);
  const [slotA, slotB] = states.map((ssz) => readUint64(splitState(ssz).slot, 0));
  const { same, differences, omitted } = comparison;
  if (same) return { json: comparison, text: `The states are the same, at slot ${slotA}.` };
  // A URL may hold a password.
  const [nameA, nameB] = [a, b].map((text) => (isUrl(text) ? new URL(text).origin : text));
  const lines = [
    `A is ${nameA}, at slot ${slotA}. B is ${nameB}, at slot ${slotB}.\n`,
    ...differences.flatMap(({ path, a, b, meaning }) => [
      path + (meaning ? `  (${meaning})` : ""),
      `  A  ${a ?? "absent"}`,
      `  B  ${b ?? "absent"}`,
    ]),
    ...Object.entries(omitted).map(
      ([path, count]) =>
        `${path} differs in ${formatCount(count)} more; --limit shows more of each list`,
    ),
  ];
  return { json: comparison, text: lines.join("\n"), isNegative: true };
}

async function diffOfDatadirs(a: string, b: string, { genesis }: DiffFlags): Promise<Report> {
  const comparison = await withReader({ datadir: a, genesis }, (one) =>
    withReader({ datadir: b, genesis }, (other) => {
      if (one.slotMs === other.slotMs) return one.compareChain(other);
      const message = `they hold different chains: a slot lasts ${one.slotMs} ms in ${a}, and ${other.slotMs} ms in ${b}`;
      throw new CommandError("IDENTITY_MISMATCH", message);
    }),
  );
  const { same, shared } = comparison;
  const format = (block: BlockRef | null, otherwise: string): string =>
    block ? formatBlock(block) : otherwise;
  const side = (name: string, { next, head }: ChainSide): Record<string, string> => ({
    [`next in ${name}`]: format(next, "none"),
    [`head of ${name}`]: formatBlock(head),
  });
  const text = same
    ? `The chains are the same, up to ${formatBlock(comparison.a.head)}`
    : formatFields({
        "last shared": format(shared, "none: they have different genesis blocks"),
        ...side("A", comparison.a),
        ...side("B", comparison.b),
      });
  return { json: comparison, text, isNegative: !same };
}

async function diff(a: string, b: string, flags: DiffFlags): Promise<Report> {
  const folders = [a, b].filter(
    (text) => !isUrl(text) && statSync(text, { throwIfNoEntry: false })?.isDirectory(),
  );
  if (folders.length === 0) return diffOfStates(a, b, flags);
  if (folders.length === 2) return diffOfDatadirs(a, b, flags);
  const message = `only ${folders[0]} is a folder; give two datadirs, or name one of its states with --datadir and an ID`;
  throw new VerityError("INVALID_ARGUMENT", message);
}

export function addDiff(program: Command): void {
  const command = defineCommand(program, {
    usage: "diff",
    summary:
      "list the fields in which two states differ, or find where two datadirs part; exits 1 if they differ",
    example: "diff --datadir ./data finalized http://127.0.0.1:5053",
  });
  withOptionalDatabaseFlags(command)
    .argument(
      "<A>",
      "a State's file, a stored ID, a node's URL (its finalized state, or …/lean/v0/states/ID), or a datadir",
    )
    .argument("<B>", "the same")
    .option(
      "--limit <N>",
      "how many differing items of each list to show (default: 8)",
      wholeNumber,
    )
    .action(asAction(diff));
}
