export default {
  extends: "stylelint-config-standard",
  // Rules are grouped by component, and this check compares unrelated ones.
  rules: { "no-descending-specificity": null },
};
