// A small refund is paid at once. A large one pauses for a person, and a new run takes it from there.
//
//   start --+------------+--> pay
//           +--> review -+
#include <agentcore/run.hpp>
#include <iostream>
#include <optional>

using namespace agentcore;
using Euros = std::optional<int>;  // any copyable type that is false when empty can be the value

struct Refunds {
  Graph graph;
  KeyId amount = graph.add_key(/*reduced=*/false);
  NodeId review = graph.add_node("review");
  NodeId pay = graph.add_node("pay");

  Refunds() { graph.add_edge(review, pay); }
};

// Plain data, to keep wherever you like.
struct Checkpoint {
  Position position;
  Agenda<Euros> agenda;
  Euros amount;
};

class Clerk final : Host<Euros> {
 public:
  Clerk(const Refunds& flow, Checkpoint& saved) : flow_(flow), saved_(saved), run_(flow.graph, *this) {}

  Stop request(int amount) {
    run_.begin(amount);
    return run_.advance();
  }

  Stop approve(int amount) {
    approved_ = amount;
    run_.state().set(flow_.amount, saved_.amount);
    run_.restore(saved_.position, saved_.agenda, saved_.position.ordinal);
    return run_.advance();
  }

 private:
  void dispatch() override {
    while (Task<Euros>* task = run_.step().claim()) perform(*task);
  }

  void perform(Task<Euros>& task) {
    const Euros amount = run_.state().get(flow_.amount);
    if (task.node == kStart) {
      task.outcome.writes.push_back({flow_.amount, task.stand_in});
      task.outcome.gotos.push_back(task.stand_in > 100 ? flow_.review : flow_.pay);
    } else if (task.node == flow_.pay) {
      std::cout << "Paid " << *amount << ".\n";
    } else if (approved_) {
      task.outcome.writes.push_back({flow_.amount, approved_});
    } else {
      std::cout << "Refund " << *amount << "?\n";
      return run_.step().pause(task, amount);
    }
    run_.step().finish(task);
  }

  void checkpointed(Source) override {
    saved_ = {run_.position(), run_.agenda(), run_.state().get(flow_.amount)};
  }

  Euros reduce(KeyId, const Euros& current, const Euros& update) override { return *current + *update; }

  const Refunds& flow_;
  Checkpoint& saved_;
  Run<Euros> run_;
  Euros approved_;
};

int main() {
  const Refunds flow;
  for (const int amount : {20, 500}) {
    Checkpoint saved;
    Stop stop = Clerk(flow, saved).request(amount);
    if (stop == Stop::kPaused) stop = Clerk(flow, saved).approve(450);  // perhaps days later
    if (stop != Stop::kDone) return 1;
  }
}
