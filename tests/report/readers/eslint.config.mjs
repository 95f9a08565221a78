import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    // The page's scripts are joined into one, and tsc checks the names that they share.
    files: ["report/html/page/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      "no-undef": "off",
      "no-unused-vars": ["error", { vars: "local" }],
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Names and source come from the target, and must stay text.",
        })),
      ],
    },
  },
  {
    files: ["tests/report/readers/*.mjs"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
