import type { Page } from "playwright-core";
import { describe, expect, test } from "vitest";
import { routesOf } from "../http/support.js";
import { checkpointOf, clockAt, smallChain } from "../support/chains.js";
import { importAll, open } from "../support/engine.js";
import { needsChromium, shown, unreliableRoutes, useBrowser } from "./support.js";

const openPage = useBrowser();

/** For each block on the page, the block that its line leads to, going by the drawing alone. */
async function drawnParents(page: Page) {
  const rows: { root?: string; dot?: string; lines: string[][] }[] = await page
    .locator(".tree > li")
    .evaluateAll((items) =>
      items.map((item) => ({
        root: item.querySelector("code")?.textContent,
        dot: item.querySelector("circle")?.getAttribute("cx"),
        lines: [...item.querySelectorAll("line")].map((line) =>
          ["x1", "y1", "x2", "y2"].map((name) => line.getAttribute(name)),
        ),
      })),
    );
  const parents = new Map<string, string[]>();
  for (const [at, { root, dot, lines }] of rows.entries()) {
    if (!root || !lines.some(([, y1]) => y1 !== "0")) continue;
    const entering = (row: (typeof rows)[number]) =>
      row.lines.filter(([x1, y1]) => x1 === dot && y1 === "0");
    const end = rows
      .slice(at + 1)
      .find((row) => row.dot === dot || entering(row).some(([, , , y2]) => y2 !== "100%"));
    parents.set(root, [end?.root ?? "nothing"]);
  }
  return parents;
}

describe("the page's tree", { ...needsChromium, tags: "long" }, () => {
  test.each([1, 2, 3])("draws a line only from a block to its parent (seed %i)", async (seed) => {
    const chain = smallChain({ slots: 40, validators: 8, forkRate: 0.7 + seed / 20, seed });
    const db = await chain.engine();
    const page = await openPage((await routesOf(db)).url);
    await page.getByRole("button", { name: /^40 / }).waitFor();
    const parents = await drawnParents(page);
    for (const { root } of chain.between(12, 40)) {
      const { parentRoot } = (await db.getHeader(root))!;
      expect(parents.get(root.slice(0, 10))).toEqual([parentRoot.slice(0, 10)]);
    }
  });

  test("shows the checkpoints of a long stall, says what it leaves out, and folds a long list of voters", async () => {
    const chain = smallChain({
      slots: 300,
      validators: 512,
      forkRate: 0.1,
      stalls: [{ from: 40, to: 300 }],
    });
    const db = await chain.engine();
    const page = await openPage((await routesOf(db)).url);
    const { head, justified, finalized } = db.status();
    for (const [tag, { slot }] of Object.entries({ head, justified, finalized }))
      await page.getByRole("button", { name: new RegExp(`^${slot} .*${tag}`) }).waitFor();
    const text = await page.getByRole("region", { name: "Fork tree" }).innerText();
    expect(text).toMatch(/Left out: \d+ side blocks.*\d+ blocks of our chain left out/s);

    await page.getByRole("button", { name: /justified/ }).click();
    await page.locator(".votes summary").waitFor();
    expect(await page.locator(".votes").innerText()).not.toContain("validators ");
    await page.locator(".votes summary").click();
    expect(await page.locator(".votes").innerText()).toMatch(/validators \d+.*511/);
  });

  test.each([1280, 360])(
    "keeps a chosen block open, in view and focused until it is closed (width %i)",
    async (width) => {
      const chain = smallChain({ slots: 120 });
      const db = await open({ genesis: chain.genesis, clock: clockAt(chain.genesis, 120) });
      await importAll(db, chain.response(1, 5));
      const page = await openPage((await routesOf(db)).url, { viewport: { width, height: 640 } });
      const chosen = page.getByRole("button", { name: /^4 / });
      await chosen.click();
      for (const slot of [6, 20, 34, 60, 120]) {
        await importAll(db, chain.response(1, slot));
        await page.getByRole("button", { name: new RegExp(`^${slot} `) }).waitFor();
        const isInView = await chosen.evaluate((button) => {
          const { left, top, height } = button.getBoundingClientRect();
          const page = button.ownerDocument;
          return (
            page.activeElement === button &&
            button.contains(page.elementFromPoint(left + 9, top + height / 2))
          );
        });
        expect(isInView, `at slot ${slot}`).toBe(true);
        expect(await page.locator(".votes").innerText()).toContain("in all");
      }
      expect(await chosen.innerText()).toContain("outside the part now shown");
      await page.keyboard.press("Escape");
      await chosen.waitFor({ state: "detached" });
    },
  );

  test("offers a retry only when that can help, and then retries", async () => {
    const chain = smallChain({ slots: 12 });
    const { state } = await checkpointOf(await chain.engine(), 8);
    const db = await open({
      genesis: chain.genesis,
      checkpoint: { state },
      clock: clockAt(chain.genesis, 12),
    });
    await importAll(db, chain.response(9));
    const { url, faults } = await unreliableRoutes(db);
    const page = await openPage(url);
    const votes = () => page.locator(".votes").innerText();
    await page.getByRole("button", { name: /^8 / }).click();
    await shown(votes).toContain("404");
    expect(await votes()).not.toContain("retry");

    faults.drops = /votes$/;
    await page.getByRole("button", { name: /^11 / }).click();
    await shown(votes).toContain("Choose the block again to retry.");
    faults.drops = undefined;
    await page.getByRole("button", { name: /^11 / }).click();
    await shown(votes).toContain("in all");
  });
});
