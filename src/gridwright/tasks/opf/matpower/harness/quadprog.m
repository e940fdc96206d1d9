function [x, f, exitflag, output] = quadprog(H, c, A, b, Aeq, beq, lb, ub, x0, options)
% The Optimization Toolbox's call, which Octave lacks, on MATPOWER's interior-point solver. Options are ignored.
for name = {'A', 'b', 'Aeq', 'beq', 'lb', 'ub', 'x0'}
    if ~exist(name{1}, 'var')
        eval([name{1} ' = [];']);
    end
end
rows = [sparse(0, numel(c)); sparse(A); sparse(Aeq)];
lower = [-Inf(numel(b), 1); beq(:)];
[x, f, exitflag, output] = qps_mips(sparse(H), c(:), rows, lower, [b(:); beq(:)], lb(:), ub(:), x0(:));
end
