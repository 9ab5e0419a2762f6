import { createRequire } from "node:module";
import type * as Bars from "cli-progress";
import type { MaintenanceOptions } from "../../index.js";
import { withInterrupt } from "./interrupt.js";

/** A bar on standard error, drawn only on a terminal. */
export class ProgressBar {
  readonly #bar: Bars.SingleBar | undefined;
  readonly #startedMs = performance.now();
  readonly #total: number | undefined;

  /** Without a `total` there is no bar and no time left, only the detail. */
  constructor(total: number | undefined) {
    this.#total = total;
    if (!process.stderr.isTTY) return;
    // On demand, so that a script does not wait for it to load.
    const { Presets, SingleBar }: typeof Bars = createRequire(import.meta.url)("cli-progress");
    const format = total ? "{bar} {percentage}% | {detail} | {left}" : "{detail}";
    this.#bar = new SingleBar(
      { format, barsize: 16, clearOnComplete: true, linewrap: true },
      Presets.shades_classic,
    );
    this.#bar.start(total ?? 1, 0, { detail: "starting", left: "" });
  }

  get elapsedSeconds(): number {
    return (performance.now() - this.#startedMs) / 1000;
  }

  update(done: number, detail: string): void {
    const secondsLeft = Math.ceil(
      (this.elapsedSeconds * ((this.#total ?? done) - done)) / (done || 1),
    );
    const left =
      secondsLeft < 120 ? `${secondsLeft} s left` : `${Math.round(secondsLeft / 60)} min left`;
    this.#bar?.update(done, { detail, left });
  }

  stop(): void {
    this.#bar?.stop();
  }
}

const PERCENT = 100;

export function showProgress<T>(
  task: (onProgress: MaintenanceOptions["onProgress"]) => Promise<T>,
): Promise<T> {
  const bar = new ProgressBar(PERCENT);
  return task(({ step, done, total }) => bar.update((PERCENT * done) / total, step)).finally(() =>
    bar.stop(),
  );
}

/** Runs a long task with a progress bar, until it ends or Ctrl-C stops it. */
export function withProgressBar<T>(task: (options: MaintenanceOptions) => Promise<T>): Promise<T> {
  return withInterrupt((signal) => showProgress((onProgress) => task({ signal, onProgress })));
}
