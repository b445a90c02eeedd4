include "mlir/Pass/PassBase.td"

def LintAnePass : Pass<"mil-lint-ane", "::mlir::ModuleOp"> {
  let summary = "Report what may keep a model off the Neural Engine, or go wrong on it";
  let description = [{
    Checks [the rules](ane-rules.md), and changes nothing. It needs no weight
    file, unless it is given `inputs`. Findings are grouped by rule. One names a
    fix only if that fix removes it. Those about speed are ranked by the bytes or
    FLOPs at stake.

    `rules`, `skip` and `fail-on` take the ids of rules, the risks `placement`,
    `results` and `speed`, `default` for all that are not disputed, or `all`.
  }];
  let options = [
    Option<"chip", "chip", "std::string", "\"m1\"",
           "m1 to m5, or a13 to a18, which also have the limits of iOS">,
    ListOption<"rules", "rules", "std::string",
               "The rules to check, in place of the default ones">,
    ListOption<"skip", "skip", "std::string", "Rules to leave out">,
    ListOption<"inputs", "inputs", "std::string",
               "Samples: .npz files, pictures, folders of them, or NAME=FILE for one input">,
    ListOption<"failOn", "fail-on", "std::string",
               "Exit with 1 if one of these rules has a finding">,
    Option<"places", "places", "unsigned", "2",
           "The number of places to list for each rule">,
    Option<"minShare", "min-share", "double", "1e-3",
           "Leave out findings about speed below this share of their function's bytes or FLOPs">,
    Option<"json", "json", "bool", "false", "Print every finding, as JSON">,
    Option<"listRules", "list-rules", "bool", "false",
           "Print the rules, as Markdown, and check nothing">,
  ];
}
