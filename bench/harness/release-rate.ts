import { withBuild } from "./build.js";
import { importLap } from "./engine.js";
import { type Bound, type Context, type Figure, inFolder, ratio } from "./measure.js";
import { blocksPerSecond, type Contestant, race, type Series } from "./race.js";
import { mainWorkload } from "./workload.js";

const rates = new WeakMap<Context, Series>();

/** Spares a later measure of the same run from racing the release again. */
export function keepReleaseRate(context: Context, rate: Series): void {
  rates.set(context, rate);
}

/**
 * A rate against the release's import rate. Without `--against` it is held against `ownRate`,
 * this build's, and has no target.
 */
export async function ratioToImportRate(
  context: Context,
  rate: Series,
  ownRate: Series,
  bound: Bound,
): Promise<Figure> {
  const { against } = context;
  if (!against) return ratio(rate, ownRate);
  const { genesis, pieces, blocks } = mainWorkload(context, context.sizes.importBlocks);
  const release: Contestant = () =>
    inFolder(context, (datadir) =>
      withBuild(against, { datadir, genesis }, (db) => importLap(db, pieces)),
    );
  const reference =
    rates.get(context) ??
    (await race({ release }, context.rounds, blocksPerSecond(blocks))).release;
  keepReleaseRate(context, reference);
  return ratio(rate, { ...reference, name: "the release's import" }, bound);
}
