import { it } from "vitest";

/** As `it.each`, but `npm test` runs only the first row. The others are tagged `long`. */
export const sampled =
  (rows: readonly any[]) =>
  (name: string, run: (...row: any[]) => unknown, timeout?: number): void => {
    const limit = timeout === undefined ? {} : { timeout };
    it.each(rows.slice(0, 1))(name, limit, run);
    it.each(rows.slice(1))(name, { ...limit, tags: "long" }, run);
  };
