import type { Reporter, TestCase, TestModule, Vitest } from "vitest/node";

const lacksOf = (test: TestCase) => (test.meta() as { lacks?: string }).lacks;

/** Says why tests were skipped: one line for the other script's, and one for what is missing. */
export function skipReporter({ config, logger }: Vitest): Reporter {
  const filter = config.tagsFilter?.join();
  const otherScript = filter === "long" ? "npm test" : "npm run test:long";
  const isLeftOut = ({ tags }: TestCase) => filter === (tags.includes("long") ? "!long" : "long");
  return {
    onTestRunEnd(modules: readonly TestModule[]) {
      const skipped = modules.flatMap(({ children }) => [...children.allTests("skipped")]);
      const leftOut = skipped.filter(isLeftOut);
      if (leftOut.length > 0) logger.log(`${leftOut.length} tests are left to \`${otherScript}\`.`);
      const lacking = skipped.filter((test) => lacksOf(test) && !isLeftOut(test));
      const causes = new Intl.ListFormat("en").format(new Set(lacking.map(lacksOf) as string[]));
      if (lacking.length > 0)
        logger.log(`${lacking.length} tests are skipped: they need ${causes}.`);
    },
  };
}
