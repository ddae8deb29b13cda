#pragma once

// Offsets for a plan with stages. The jobs of a stage run at the same time, and so do the blocks of a job, each at its
// own pace. So memory can be reused within a stage only by one job for itself, and by one block for itself:
//
//   - What only one job uses lies in that job's *area*, and is reused there.
//   - The area of a job that runs in blocks is planned for one group of rows. A block of n groups has a copy of
//     that plan with n times its sizes: see cpu/blocks.hpp.
//   - Everything else is reserved for whole stages, unless a stage runs in order, as one job without blocks does.

#include "skipgrad/detail/cpu/blocks.hpp"
#include "skipgrad/detail/cpu/offsets.hpp"

namespace skipgrad::detail {

/// Gives the reservations `members` their offsets within the area of their job, and returns its size.
inline Index plan_area(Plan& plan, Job& job, const List<int>& members) {
  List<Reservation> own;
  for (const int index : members) {
    const Reservation& each = plan.reservations[index];
    own.push_back({ceil_div(each.bytes, job.groups), each.first - job.begin, each.last - job.begin});
  }
  const bool reuse = plan.options.passes.reuse_memory;
  if (job.groups == 1) {
    const Index bytes = plan_memory(own, job.end - job.begin, reuse);
    for (std::size_t i = 0; i < own.size(); ++i) plan.reservations[members[i]].offset = own[i].offset;
    return bytes;
  }
  // Whole cache lines would waste much on short rows. Those come last, so that the others start on a line.
  const auto is_long = [](const Reservation& each) { return each.bytes >= kAlignment; };
  const auto padded_bytes = [&](const Reservation& each) {
    return round_up(std::max<Index>(1, each.bytes), is_long(each) ? kAlignment : Index{sizeof(double)});
  };
  job.area_of_group = round_up(place_reservations(own, job.end - job.begin, reuse, padded_bytes, is_long), kAlignment);
  job.area_between_blocks = skew_of(job.area_of_group);
  for (std::size_t i = 0; i < own.size(); ++i) {
    plan.reservations[members[i]].offset_in_group = own[i].offset;
    plan.reservations[members[i]].offset = offset_in_block(own[i].offset, job.groups);
  }
  return Shape{job.groups, job.area_of_group}.size() + most_blocks(job, plan.options.threads) * job.area_between_blocks;
}

/// Sets all the offsets, and returns the arena's size.
inline Index plan_stage_memory(Plan& plan) {
  struct Owner {
    Job* job;
    const Stage* stage;
    List<int> members{};

    bool runs_in_order() const { return stage->jobs.size() == 1 && job->groups == 1; }
  };
  const auto length = static_cast<int>(plan.instructions.size());
  List<Owner> owners;
  List<int> owner_at;  // by instruction
  for (Stage& stage : plan.stages) {
    for (Job& job : stage.jobs) {
      while (std::ssize(owner_at) < job.end) owner_at.push_back(static_cast<int>(owners.size()));
      owners.push_back({&job, &stage});
    }
  }

  List<Reservation> outer;  // those of whole stages, and then the areas
  List<int> outer_indices;
  for (int index = 0; index < std::ssize(plan.reservations); ++index) {
    Reservation& each = plan.reservations[index];
    Owner& first = owners[owner_at[std::min(each.first, length - 1)]];
    const bool fits_area = each.last < first.job->end && (first.job->groups == 1 || each.is_by_rows);
    if (fits_area && !first.runs_in_order()) {
      first.members.push_back(index);
      continue;
    }
    if (!first.runs_in_order()) each.first = first.stage->begin();
    if (each.last < length && !owners[owner_at[each.last]].runs_in_order())
      each.last = owners[owner_at[each.last]].stage->end() - 1;
    outer.push_back(each);
    outer_indices.push_back(index);
  }
  for (const Owner& owner : owners)
    outer.push_back({plan_area(plan, *owner.job, owner.members), owner.stage->begin(), owner.stage->end() - 1});

  const Index bytes = plan_memory(outer, length, plan.options.passes.reuse_memory);
  const Reservation* placed = outer.begin();
  for (const int index : outer_indices) plan.reservations[index].offset = placed++->offset;
  for (const Owner& owner : owners) {
    owner.job->area = placed++->offset;
    for (const int index : owner.members) plan.reservations[index].offset += owner.job->area;
  }
  return bytes;
}

}  // namespace skipgrad::detail
