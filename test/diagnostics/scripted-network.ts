import type { BlockRef, NetworkReport, OpenOptions, ValidatorReport } from "../../src/index.js";
import { groupBy } from "../../src/shared/lists.js";
import type { AggregatedAttestation } from "../../src/shared/ssz/containers.js";
import { isJustifiable } from "../../src/shared/transition/attestations.js";
import { aggregate, child, g, startNode, vote } from "../support/test-node.js";

export const EVERYONE = [0, 1, 2, 3, 4, 5];

export const codesOf = ({ causes }: ValidatorReport) => causes.map(({ code }) => code);
export const statusesOf = ({ validators }: ValidatorReport) =>
  validators.map(({ status }) => status);

interface Group {
  readonly voters: number[];
  /** Chooses among the blocks that could be justified next, oldest first. The justified one stands in for none. */
  readonly pick?: (targets: BlockRef[]) => BlockRef | undefined;
  readonly source?: BlockRef;
}

interface Script {
  readonly groups?: Group[];
  readonly proposes?: boolean;
  /** Whether the block has the votes of the slot before. */
  readonly includes?: boolean;
  readonly network?: NetworkReport;
}

/** Six validators that vote as a test says, and a node that hears them by gossip. */
export async function scriptedNetwork(options: Partial<OpenOptions> = {}) {
  const { db, time, reopen } = await startNode(0, options);
  const blocks: ReturnType<typeof child>[] = [];
  let votes: AggregatedAttestation[] = [];
  const net = {
    db,
    time,
    reopen,
    blocks,
    slot: 0,
    isUp: true,
    async stop() {
      net.isUp = false;
      await net.db.close();
    },
    /** Opens the node again, and gives it the blocks that it missed. */
    async start() {
      net.db = await reopen();
      net.isUp = true;
      for (const { ssz } of blocks) await net.db.importBlock(ssz);
    },
    /** Runs up to a slot, and gives the report at the end of each. */
    async runTo(lastSlot: number, script: Script = {}) {
      const { groups = [{ voters: EVERYONE }], proposes = true, includes = true } = script;
      const reports: ValidatorReport[] = [];
      while (net.slot < lastSlot) {
        const slot = ++net.slot;
        time.interval = slot * 5 + 1;
        if (proposes) blocks.push(child(blocks.at(-1) ?? g, slot, ...(includes ? votes : [])));
        const tip = blocks.at(-1) ?? g;
        const { finalized } = tip.state;
        const justified = tip.state.justified.slot === 0 ? g : tip.state.justified;
        const targets = blocks.filter(
          (block) => block.slot > justified.slot && isJustifiable(block.slot, finalized.slot),
        );
        // Groups that agree are one attestation in a block.
        const byTarget = groupBy(
          groups,
          ({ pick = (all) => all.at(-1) }) => pick(targets) ?? justified,
        );
        votes = [...byTarget].map(([target, same]) => {
          const voters = same.flatMap((group) => group.voters);
          return vote(voters, tip, { slot, source: same[0]!.source ?? justified, target });
        });
        if (!net.isUp) continue;
        net.db.reportNetwork(script.network ?? { syncStatus: "synced" });
        await net.db.tick();
        if (script.network?.problem) continue;
        if (proposes) await net.db.importBlock(blocks.at(-1)!.ssz);
        for (const it of votes) await net.db.receiveGossip("aggregate", aggregate(it));
        reports.push(await net.db.getValidators());
      }
      return reports;
    },
  };
  db.reportNetwork({ syncStatus: "synced" });
  return net;
}
