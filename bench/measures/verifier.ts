import { blocksPerSecond, type Contestant, race } from "../../src/main/testing/bench/race.js";
import { importLap, withEngine } from "../harness/engine.js";
import { inFolder, type Measure, ratio } from "../harness/measure.js";
import { fullSizeWorkload } from "../harness/workload.js";
import { stepsFor } from "../stand-ins/burn.js";

const VERIFY_MS = 20;

export const verifierScaling: Measure = async (context) => {
  const { verifiedBlocks } = context.sizes;
  const { genesis, pieces } = fullSizeWorkload(verifiedBlocks);
  const verifier = new URL(
    `../stand-ins/verifier.js?steps=${stepsFor(VERIFY_MS)}`,
    import.meta.url,
  );
  const using =
    (workers: number): Contestant =>
    () =>
      inFolder(context, (datadir) =>
        withEngine(context, { datadir, genesis, verifier, workers }, (db) => importLap(db, pieces)),
      );
  const rates = await race(
    { "2 workers": using(2), "1 worker": using(1) },
    context.rounds,
    blocksPerSecond(verifiedBlocks),
  );
  return [
    {
      title: `${verifiedBlocks} blocks with a stand-in verifier that burns ${VERIFY_MS} ms each`,
      series: Object.values(rates),
      figures: [ratio(rates["2 workers"], rates["1 worker"])],
    },
  ];
};
