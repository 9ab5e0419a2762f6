import type { Command } from "commander";
import type { Database, Incident } from "../../../index.js";
import { counted, formatSlots } from "../../../shared/display/names.js";
import type { ValidatorsFlags } from "../common-flags.js";
import { readNodes, withValidatorsFlag } from "../common-flags.js";
import { asAction, defineCommand, wholeNumber } from "../define-command.js";
import type { Report } from "../format-report.js";
import type { DatabaseFlags } from "../open-database.js";
import { withDatabaseFlags, withReader } from "../open-database.js";

interface Flags extends DatabaseFlags, ValidatorsFlags {
  readonly from?: number;
  readonly to?: number;
}

function formatIncident(db: Database, incident: Incident): string {
  const { kind, fromSlot, at, summary } = incident;
  const slots = formatSlots([incident]);
  const time = new Date(db.genesisTime * 1000 + fromSlot * db.slotMs).toISOString();
  return `${kind}  ${slots}  ${time.replace(/\.\d+/, "")}  (see validators --at ${at})\n  ${summary}`;
}

async function incidents(flags: Flags): Promise<Report> {
  const nodes = await readNodes(flags);
  return withReader(flags, async (db) => {
    const list = await db.getIncidents({ nodes, fromSlot: flags.from, toSlot: flags.to });
    const texts = list.incidents.map((incident) => formatIncident(db, incident));
    const omitted =
      list.omitted > 0
        ? [`${counted(list.omitted, "older incident")} left out; --to SLOT lists them.`]
        : [];
    const none = `No incident is known. This node has the states of ${formatSlots(db.getHistory().states)}, and knows of reorgs and double votes only if it saw them.`;
    return { json: list, text: [...texts, ...omitted].join("\n\n") || none };
  });
}

export function addIncidents(program: Command): void {
  const command = defineCommand(program, {
    usage: "incidents",
    summary: "list the stalls, the reorgs and the validators that signed twice, newest first",
    example: "incidents --datadir ./data --validators validators.yaml",
  });
  withValidatorsFlag(withDatabaseFlags(command))
    .option("--from <SLOT>", "leave out those that ended before this slot", wholeNumber)
    .option("--to <SLOT>", "leave out those that began after this slot", wholeNumber)
    .action(asAction(incidents));
}
