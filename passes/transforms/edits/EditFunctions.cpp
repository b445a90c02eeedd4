//===- EditFunctions.cpp - Adds, names and picks functions ----------------===//

#include "dialect/FlexibleShapes.h"
#include "dialect/Program.h"
#include "lib/interchange/Expressible.h"
#include "lib/package/rules/Rules.h"
#include "passes/transforms/MergeDuplicates.h"
#include "passes/transforms/RaiseOpset.h"
#include "passes/transforms/edits/Edit.h"
#include "passes/transforms/edits/Guest.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace mil {
#define GEN_PASS_DECL
#define GEN_PASS_DEF_ADDFUNCTIONPASS
#define GEN_PASS_DEF_RENAMEFUNCTIONSPASS
#define GEN_PASS_DEF_EXTRACTFUNCTIONSPASS
#include "passes/transforms/edits/EditFunctions.h.inc"

namespace {

/// A function that the edited model will have.
struct Member {
  std::string name;
  func::FuncOp function;
  /// The model that describes it now.
  const Specification *owner;
};

std::vector<Member> membersOf(const Edit &edit) {
  std::vector<Member> members;
  for (func::FuncOp function : edit.functions)
    members.push_back({function.getName().str(), function, &edit.model});
  return members;
}

/// Leaves the model with just these functions.
LogicalResult setMembers(const Edit &edit, std::vector<Member> members,
                         func::FuncOp byDefault) {
  llvm::StringSet<> names;
  std::vector<std::pair<std::string, FunctionSource>> signatures;
  for (Member &member : members) {
    if (!isIdentifier(member.name) || isReservedName(member.name))
      return failAt(edit.loc,
                    "cannot call a function '{}'; expected letters, digits and "
                    "underscores, with no digit first, and no word of MIL's",
                    member.name);
    if (!names.insert(member.name).second)
      return failAt(edit.loc, "two functions would be called '{}'",
                    member.name);
    signatures.push_back(
        {member.name, {member.owner, member.function.getName().str()}});
  }
  ModuleOp program = edit.model.program();
  for (func::FuncOp function : edit.functions)
    if (std::ranges::count(members, function, &Member::function) == 0)
      function.erase();
  for (Member &member : members) {
    member.function.setName(member.name);
    if (member.owner == &edit.model)
      continue;
    FlexibleShapes flexible = getFlexibleShapes(member.function);
    member.function->moveBefore(program.getBody(), program.getBody()->end());
    // How they are written depends on the program's version.
    setFlexibleShapes(member.function, flexible);
  }
  setSignatures(edit.model, signatures);
  if (members.size() == 1 && members.front().name == "main") {
    program->removeAttr(defaultFunctionAttrName);
    return success();
  }
  program->setAttr(defaultFunctionAttrName, byDefault.getNameAttr());
  return requireIos18(program, "functions with names");
}

struct AddFunctionPass : EditPass<impl::AddFunctionPassBase<AddFunctionPass>> {
  using EditPass::EditPass;

  LogicalResult apply(Edit &edit) override {
    if (failed(edit.checkIsProgram("add a function to")))
      return failure();
    if (model.empty() || newName.empty())
      return failAt(edit.loc, "expected model=PATH and name=NAME");
    FailureOr<Specification> guest = readGuest(model, &getContext());
    if (failed(guest))
      return failure();
    func::FuncOp added = findFunction(guest->program(), source, edit.loc);
    ModuleOp program = edit.model.program();
    if (!added || failed(requireIos18(program, "several functions")) ||
        failed(requireIos18(guest->program(), "several functions")))
      return failure();
    std::vector<Member> members = membersOf(edit);
    members.push_back({newName, added, &*guest});
    if (failed(setMembers(edit, members, defaultFunction(program))))
      return failure();
    return mergeEqualWeights(program);
  }
};

struct RenameFunctionsPass
    : EditPass<impl::RenameFunctionsPassBase<RenameFunctionsPass>> {
  using EditPass::EditPass;
  Shorthand shorthand() const override {
    return {"functions", true, "default"};
  }

  LogicalResult apply(Edit &edit) override {
    if (failed(edit.checkIsProgram("rename the functions of")))
      return failure();
    FailureOr<Pairs> pairs = functions.empty() && !defaultName.empty()
                                 ? Pairs()
                                 : parsePairs(*functions, "old=new", edit.loc);
    if (failed(pairs))
      return failure();
    ModuleOp program = edit.model.program();
    std::vector<Member> members = membersOf(edit);
    for (const auto &[from, to] : *pairs) {
      func::FuncOp function = findFunction(program, from, edit.loc);
      if (!function)
        return failure();
      std::ranges::find(members, function, &Member::function)->name = to;
    }
    if (defaultName.empty())
      return setMembers(edit, members, defaultFunction(program));
    auto chosen =
        std::ranges::find(members, defaultName.getValue(), &Member::name);
    if (chosen == members.end())
      return failAt(edit.loc, "no function will be called '{}'",
                    defaultName.getValue());
    return setMembers(edit, members, chosen->function);
  }
};

struct ExtractFunctionsPass
    : EditPass<impl::ExtractFunctionsPassBase<ExtractFunctionsPass>> {
  using EditPass::EditPass;
  Shorthand shorthand() const override { return {"names"}; }

  LogicalResult apply(Edit &edit) override {
    if (failed(edit.checkIsProgram("extract functions from")))
      return failure();
    if (names.empty())
      return failAt(edit.loc, "expected the names of the functions to keep");
    ModuleOp program = edit.model.program();
    std::vector<Member> members;
    func::FuncOp byDefault;
    for (const std::string &name : names) {
      func::FuncOp function = findFunction(program, name, edit.loc);
      if (!function)
        return failure();
      if (!byDefault || function == defaultFunction(program))
        byDefault = function;
      members.push_back(
          {names.size() == 1 ? "main" : name, function, &edit.model});
    }
    return setMembers(edit, members, byDefault);
  }
};

} // namespace
} // namespace mil
