//! Divides each site into blocks of neighboring holes, so that time and memory are linear in the number of cells.

use std::cmp::Ordering;

use rayon::prelude::*;

use super::design::Design;
use super::parameters::Parameters;

/// The indices of the cells of each site, in an order that does not depend on that of the input.
pub fn group_by_site(design: &Design) -> Vec<Vec<usize>> {
    let input = &design.input;
    let get_site = |index: usize| input.specimens[input.cells[index].specimen_index].site;
    // A checksum of each specimen's values tells apart specimens that have the same labels.
    let mut checksums = vec![0_i64; input.specimens.len()];
    for cell in &input.cells {
        checksums[cell.specimen_index] = checksums[cell.specimen_index].wrapping_add((cell.value * 1e6).round() as i64);
    }
    let get_tie_key = |index: usize| {
        let (cell, specimen) = (&input.cells[index], &input.specimens[input.cells[index].specimen_index]);
        let codes = [cell.test_type, specimen.description, specimen.specimen_description, specimen.sample_type];
        let texts = codes.map(|code| usize::try_from(code).ok().map(|index| &input.texts[index]));
        (texts, specimen.sample, specimen.stratum, checksums[cell.specimen_index])
    };
    let mut indices: Vec<usize> = (0..input.cells.len()).collect();
    indices.sort_by_key(|&index| get_site(index));
    let mut sites: Vec<Vec<usize>> = indices.chunk_by(|&a, &b| get_site(a) == get_site(b)).map(<[_]>::to_vec).collect();
    sites.par_iter_mut().for_each(|site| {
        site.sort_by(|&a, &b| compare_cells(design, a, b).then_with(|| get_tie_key(a).cmp(&get_tie_key(b))))
    });
    sites
}

fn compare_cells(design: &Design, first_index: usize, second_index: usize) -> Ordering {
    let (first, second) = (&design.input.cells[first_index], &design.input.cells[second_index]);
    let (a, b) = (&design.points[first.specimen_index], &design.points[second.specimen_index]);
    (a.hole.cmp(&b.hole).then(a.depth.total_cmp(&b.depth)))
        .then(first.quantity.cmp(&second.quantity))
        .then(first.value.total_cmp(&second.value))
        .then(first.observation.cmp(&second.observation))
}

/// Whether two cells state one result: the same value of one quantity, at one depth of one hole.
///
/// A laboratory copies a water content to each test on a sample, and a copy must not confirm its original.
pub fn is_repeat(design: &Design, first_index: usize, second_index: usize) -> bool {
    let get_specimen = |index: usize| &design.input.specimens[design.input.cells[index].specimen_index];
    let specimen = get_specimen(first_index);
    compare_cells(design, first_index, second_index).is_eq()
        && specimen.depth == get_specimen(second_index).depth
        && specimen.hole >= 0
}

/// Splits the cells of one site, ordered as by [`group_by_site`], into blocks of one family of quantities.
/// Repeats are left out.
pub fn split_site(design: &Design, site: &[usize], parameters: &Parameters) -> Vec<Vec<usize>> {
    let get_family = |index: usize| parameters.quantities[design.input.cells[index].quantity].family;
    let mut indices = site.to_vec();
    indices.dedup_by(|later, earlier| is_repeat(design, *earlier, *later));
    indices.sort_by_key(|&index| get_family(index));
    let mut blocks = Vec::new();
    for family in indices.chunk_by_mut(|&a, &b| get_family(a) == get_family(b)) {
        bisect(design, family, parameters.max_block_size, &mut blocks);
    }
    blocks
}

/// Cuts `cells` across their longest extent in plan, between holes where possible, until each part fits a block.
fn bisect(design: &Design, cells: &mut [usize], max_block_size: usize, blocks: &mut Vec<Vec<usize>>) {
    if cells.len() <= max_block_size {
        blocks.push(cells.to_vec());
        return;
    }
    let get_point = |index: usize| &design.points[design.input.cells[index].specimen_index];
    let compute_extent = |axis: usize| {
        let coordinates = || cells.iter().filter_map(|&index| Some(get_point(index).plan?[axis]));
        coordinates().fold(f64::MIN, f64::max) - coordinates().fold(f64::MAX, f64::min)
    };
    let axis = usize::from(compute_extent(1) > compute_extent(0));
    let get_coordinate = |index: usize| get_point(index).plan.map_or(f64::MAX, |plan| plan[axis]);
    cells.sort_by(|&a, &b| get_coordinate(a).total_cmp(&get_coordinate(b)));
    let block_count = cells.len().div_ceil(max_block_size);
    let target = cells.len() * (block_count / 2) / block_count;
    let max_shift = target.min(max_block_size) / 3;
    let find_boundary = |is_boundary: &dyn Fn(usize, usize) -> bool| {
        (target - max_shift..=target + max_shift)
            .filter(|&cut| is_boundary(cells[cut - 1], cells[cut]))
            .min_by_key(|cut| cut.abs_diff(target))
    };
    let cut = find_boundary(&|a, b| get_point(a).hole != get_point(b).hole)
        .or_else(|| find_boundary(&|a, b| get_point(a).depth != get_point(b).depth))
        .unwrap_or(target);
    let (first, second) = cells.split_at_mut(cut);
    bisect(design, first, max_block_size, blocks);
    bisect(design, second, max_block_size, blocks);
}
