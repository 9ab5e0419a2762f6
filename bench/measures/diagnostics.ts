import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createHttpHandler } from "../../src/http.js";
import { type Database, diffStates } from "../../src/index.js";
import { importAll } from "../../src/main/testing/bench/bench-chain.js";
import {
  blocksPerSecond,
  type Contestant,
  milliseconds,
  race,
  seriesOf,
  timed,
} from "../../src/main/testing/bench/race.js";
import { present } from "../../src/shared/errors.js";
import { State } from "../../src/ssz.js";
import { type Ask, withChild } from "../harness/child.js";
import { importLap, withEngine } from "../harness/engine.js";
import { type Context, type Findings, inFolder, type Measure, ratio } from "../harness/measure.js";
import { threadCpuMs } from "../harness/usage.js";
import { fullSizeWorkload, piecesOf, tinyChain } from "../harness/workload.js";
import type { ClientJob } from "./diagnostics-child.js";

const CHILD = new URL("diagnostics-child.js", import.meta.url);
const HEALTHY_SLOTS = 100;
const ROUTES = [
  "validators",
  "validators in mid-stall",
  "incidents",
  "fork_choice",
  "the page's data",
];
const OPEN_PAGES = 10;
/** The disk varies by more than the pages cost, so the import takes more rounds than the others. */
const ROUNDS_FACTOR = 3;

async function withClients<T>(
  db: Database,
  pages: number,
  use: (ask: Ask) => Promise<T>,
): Promise<T> {
  const server = createServer(createHttpHandler(db)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const job: ClientJob = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    pages,
    pastSlot: db.status().head.slot >> 1,
  };
  return withChild(CHILD, job, use).finally(() => server.close().closeAllConnections());
}

/** Each route gets a newly opened database, so that its first request finds nothing prepared. */
async function requestsInStall(context: Context, datadir: string): Promise<Findings> {
  const { stallSlots, votingValidators: validators } = context.sizes;
  const slots = HEALTHY_SLOTS + stallSlots;
  const chain = tinyChain({ slots, validators, stalls: [{ from: HEALTHY_SLOTS, to: slots }] });
  await withEngine(context, { datadir, genesis: chain.genesis }, (db) =>
    importAll(db, piecesOf(chain.blocks())),
  );
  const series = [];
  for (const route of ROUTES) {
    const samples: number[] = [];
    await withEngine(context, { datadir }, (db) =>
      withClients(db, 0, async (ask) => {
        for (let request = 0; request <= context.rounds; request++) {
          const startedMs = threadCpuMs();
          await ask(route);
          samples.push(threadCpuMs() - startedMs);
        }
      }),
    );
    series.push(seriesOf(route, "ms", samples));
  }
  return {
    title: `Main-thread CPU a request, with ${validators} validators and ${stallSlots} slots into a stall`,
    series,
    figures: series.map(({ name, samples: [first = Number.NaN] }) => ({
      name: `${name}, first request`,
      value: first,
      unit: "ms",
    })),
  };
}

async function importWithPages(context: Context): Promise<Findings> {
  const { genesis, pieces, blocks } = fullSizeWorkload(context.sizes.importBlocks);
  const withPages =
    (pages: number): Contestant =>
    () =>
      inFolder(context, (datadir) =>
        withEngine(context, { datadir, genesis }, (db) =>
          withClients(db, pages, (ask) => ask("open").then(() => importLap(db, pieces))),
        ),
      );
  const contestants = { "with pages": withPages(OPEN_PAGES), without: withPages(0) };
  const rates = await race(contestants, context.rounds * ROUNDS_FACTOR, blocksPerSecond(blocks));
  return {
    title: `Import while another process makes the requests of ${OPEN_PAGES} open pages`,
    series: Object.values(rates),
    figures: [ratio(rates["with pages"], rates.without)],
  };
}

async function diffOfLateStates(context: Context): Promise<Findings> {
  const slots = context.sizes.lateSlot;
  const chain = tinyChain({ slots });
  const [a, b] = await withEngine(context, { genesis: chain.genesis }, async (db) => {
    await importAll(db, piecesOf(chain.blocks()));
    const stateAt = async (slot: number): Promise<Uint8Array> =>
      present(await db.getState(slot), "a state").ssz;
    return [await stateAt(slots - 1), await stateAt(slots)];
  });
  const value = State.deserialize(b);
  value.historicalBlockHashes.reverse();
  const unrelated = State.serialize(value);
  const lap =
    (work: () => unknown): Contestant =>
    async () => ({ elapsedMs: await timed(async () => work()) });
  const times = await race(
    {
      "decoding both": lap(() => [a, b].map((ssz) => State.deserialize(ssz))),
      "diff of neighbours": lap(() => diffStates(a, b)),
      "diff if all roots differ": lap(() => diffStates(a, unrelated)),
    },
    context.rounds,
    milliseconds,
  );
  const { "decoding both": decoding, ...diffs } = times;
  return {
    title: `Comparing two states near slot ${slots}`,
    series: Object.values(times),
    figures: Object.values(diffs).map((diff) => ratio(diff, decoding)),
  };
}

export const diagnostics: Measure = async (context) => [
  await inFolder(context, (datadir) => requestsInStall(context, datadir)),
  await importWithPages(context),
  await diffOfLateStates(context),
];
