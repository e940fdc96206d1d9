function tables = tables_of(mpc)
% The fields of a struct that make a case.
tables = struct();
for name = {'baseMVA', 'bus', 'gen', 'branch', 'gencost'}
    if isfield(mpc, name{1}) && isnumeric(mpc.(name{1}))
        tables.(name{1}) = mpc.(name{1});
    end
end
end
